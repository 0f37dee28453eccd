"""A normal prior over items' (slope, intercept, logit of guessing), estimated from the items themselves.

Each item's likelihood is taken as the quadratic that Newton's method sees. Everything is written with the
prior's variance and never its inverse, so a slope variance of zero is allowed, and gives the 1PL.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from uats_pipeline.models.small_matrices import diagonals, inverses, times

# What is assumed of a bank before any data. It matters only when there are few items.
TYPICAL_MEAN = (1.0, 0.0, -2.0)
TYPICAL_VARIANCE = (0.4**2, 1.2**2, 0.7**2)
TYPICAL_ITEMS = 4.0
_VARIANCE_OF_MEAN = (0.5**2, 2.0**2, 1.0**2)
# Stands for "no prior": too wide to move an estimate that exists, but keeps the others finite.
FLAT_VARIANCE = (30.0**2, 30.0**2, 5.0**2)


@dataclass(frozen=True)
class ItemPrior:
    """Independent normals. `mean` and `variance` have one entry for each of an item's P parameters."""

    mean: Tensor
    variance: Tensor
    is_estimated: bool

    @classmethod
    def start(cls, parameters: Tensor, *, shared_slope: bool, is_estimated: bool) -> "ItemPrior":
        variance = _leading(TYPICAL_VARIANCE if is_estimated else FLAT_VARIANCE, parameters)
        if shared_slope:
            variance[0] = 0.0
        return cls(_leading(TYPICAL_MEAN, parameters), variance, is_estimated)

    def posterior_covariance(self, information: Tensor) -> Tensor:
        """``(information + diag(variance)^-1)^-1`` for each item, (items, P, P)."""
        scaled = information * self.variance
        diagonals(scaled).add_(1)
        return self.variance[:, None] * inverses(scaled)

    def newton_step(
        self, parameters: Tensor, gradient: Tensor, information: Tensor, missing_information: Tensor
    ) -> tuple[Tensor, Tensor, "ItemPrior"]:
        """New item parameters (items, P), their covariance, and a new prior."""
        covariance = self.posterior_covariance(information)
        # The share of each item's evidence that the item does not absorb is evidence about the mean.
        passed_on = -(information @ covariance)
        diagonals(passed_on).add_(1)
        pull = gradient + times(information, parameters - self.mean)
        anchor = 1 / _leading(_VARIANCE_OF_MEAN if self.is_estimated else FLAT_VARIANCE, parameters)
        curvature = torch.einsum("jab,jbc->ac", passed_on, information) + anchor.diag()
        # Near zero guessing the information vanishes faster than the gradient, and scoring alone overshoots.
        diagonals(curvature)[2:] += gradient[:, 2:].sum(0).abs()
        mean_step = torch.linalg.solve(
            curvature,
            torch.einsum("jab,jb->a", passed_on, pull) + anchor * (_leading(TYPICAL_MEAN, parameters) - self.mean),
        )
        deviation = times(covariance, pull - information @ mean_step)
        prior = replace(self, mean=self.mean + mean_step)
        if self.is_estimated:
            # Deviations are smaller when abilities are uncertain; ignoring that would shrink thin banks too far.
            lost = torch.einsum("jab,jab->a", covariance @ missing_information, passed_on)
            determined = ((1 - diagonals(passed_on)).sum(0) - lost).clamp(min=0)
            variance = estimate_variance(deviation.square().sum(0), determined, _leading(TYPICAL_VARIANCE, parameters))
            # The likelihood is too far from quadratic in guessing for its spread to be estimated this way.
            variance[2:] = self.variance[2:]
            prior = replace(prior, variance=variance * (self.variance > 0))
        return prior.mean + deviation, covariance, prior


def estimate_variance(squares: Tensor, determined: Tensor, typical: Tensor) -> Tensor:
    """MacKay's fixed point: squared deviations over the number of them that the data determines."""
    return (squares + TYPICAL_ITEMS * typical) / (determined + TYPICAL_ITEMS)


def _leading(values: tuple[float, ...], parameters: Tensor) -> Tensor:
    return parameters.new_tensor(values[: parameters.shape[1]])
