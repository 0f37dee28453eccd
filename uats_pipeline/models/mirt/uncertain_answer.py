"""One answer whose logit is known only as a normal distribution. These are the steps of moment matching."""

import math
from functools import cached_property

import torch
from torch import Tensor

from uats_pipeline.models.algebra.small_matrices import diagonals, outer

_TINY = 1e-9
_ONE = torch.tensor(1.0)


def attenuation(variance: Tensor) -> Tensor:
    """The k for which the mean of sigmoid(x), over a normal x, is close to sigmoid(k * mean of x) (MacKay, 1992)."""
    return torch.add(_ONE, variance, alpha=math.pi / 8).rsqrt()


def given_guessing(covariance: Tensor, dimensions: int) -> Tensor:
    """The covariance of the loadings and the intercept with any guessing held fixed, which is what blurs a curve."""
    if covariance.shape[1] == dimensions + 1:
        return covariance
    return covariance[:, :-1, :-1] - outer(covariance[:, :-1, -1]) / covariance[:, -1:, -1:]


def flatten_to_mean_curve(parameters: Tensor, uncertainty: Tensor) -> Tensor:
    """In place, for the loadings and intercept whose covariance is `uncertainty`. Returns each item's factor.

    The curve that predicts best is the mean curve, which is flatter than the curve of the mean parameters.
    """
    factor = attenuation(diagonals(uncertainty).sum(1, keepdim=True))
    parameters[:, : uncertainty.shape[1]] *= factor
    return factor


class UncertainAnswer:
    """Right with chance ``guessing + (1 - guessing) sigmoid(x)``, for a normal x. All arguments broadcast."""

    def __init__(self, mean: Tensor, variance: Tensor, guessing: Tensor | None = None) -> None:
        self.guessing = guessing
        self.scale = attenuation(variance)
        self.knows = (self.scale * mean).sigmoid()
        self.chance = self.knows if guessing is None else guessing + (1 - guessing) * self.knows

    @cached_property
    def information(self) -> Tensor:
        """The expected square of `score`. The variance of x is expected to fall by this times its square."""
        information = torch.addcmul(self.knows, self.knows, self.knows, value=-1) * self.scale.square()
        return information if self.guessing is None else information * self._earned

    def score(self, correct: Tensor) -> Tensor:
        """The derivative of the answer's log chance in the mean of x."""
        score = self.scale * (correct - self.chance)
        return score if self.guessing is None else score * self._share_known

    def curvature(self, correct: Tensor) -> Tensor:
        """Minus its second derivative. A right answer that may be a guess can make it negative."""
        if self.guessing is None:
            return self.information
        lucky, misses = correct * (1 - self._earned), 1 - self.knows
        return self.scale.square() * misses * (self.knows * (1 - lucky) - lucky * self._earned * misses)

    @cached_property
    def _earned(self) -> Tensor:
        """The chance that a right answer was no guess."""
        return self._share_known if self.guessing is None else (1 - self.guessing) * self._share_known

    @cached_property
    def _share_known(self) -> Tensor:
        return self.knows / self.chance.clamp(min=_TINY)
