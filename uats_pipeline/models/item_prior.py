"""A normal prior over items' (slope, intercept), estimated from the items themselves.

Each item's likelihood is taken as the quadratic that Newton's method sees. Everything is written with the
prior's variance and never its inverse, so a slope variance of zero is allowed, and gives the 1PL.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

# What is assumed of a bank before any data. It matters only when there are few items.
_TYPICAL_MEAN = (1.0, 0.0)
_TYPICAL_VARIANCE = (0.4**2, 1.2**2)
_VARIANCE_OF_MEAN = (0.5**2, 2.0**2)
_TYPICAL_ITEMS = 4.0
# Stands for "no prior": too wide to move an estimate that exists, but keeps the others finite.
_FLAT_VARIANCE = 30.0**2


@dataclass(frozen=True)
class ItemPrior:
    """Independent normals on slope and intercept. `mean` and `variance` are (2,)."""

    mean: Tensor
    variance: Tensor
    is_estimated: bool

    @classmethod
    def start(cls, *, shared_slope: bool, is_estimated: bool, like: Tensor) -> "ItemPrior":
        variance = like.new_tensor(_TYPICAL_VARIANCE if is_estimated else (_FLAT_VARIANCE, _FLAT_VARIANCE))
        if shared_slope:
            variance[0] = 0.0
        return cls(like.new_tensor(_TYPICAL_MEAN), variance, is_estimated)

    def posterior_covariance(self, information: Tensor) -> Tensor:
        """``(information + diag(variance)^-1)^-1`` for each item, (items, 2, 2)."""
        slope, intercept = self.variance
        first = 1 + information[:, 0, 0] * slope
        second = 1 + information[:, 1, 1] * intercept
        cross = -information[:, 0, 1] * slope * intercept
        determinant = first * second + cross * information[:, 0, 1]
        return symmetric(slope * second, cross, intercept * first) / determinant[:, None, None]

    def newton_step(
        self, parameters: Tensor, gradient: Tensor, information: Tensor, missing_information: Tensor
    ) -> tuple[Tensor, "ItemPrior"]:
        """New item parameters (items, 2) and a new prior, from each item's gradient and information."""
        covariance = self.posterior_covariance(information)
        # The share of each item's evidence that the item does not absorb is evidence about the mean.
        passed_on = torch.eye(2).to(information) - _product(information, covariance)
        mean_information = _product(passed_on, information).sum(0)
        pull = gradient + _apply(information, parameters - self.mean)
        anchor = 1 / parameters.new_tensor(_VARIANCE_OF_MEAN if self.is_estimated else (_FLAT_VARIANCE,) * 2)
        mean_step = torch.linalg.solve(
            mean_information + anchor.diag(),
            _apply(passed_on, pull).sum(0) + anchor * (parameters.new_tensor(_TYPICAL_MEAN) - self.mean),
        )
        deviation = _apply(covariance, pull - information @ mean_step)
        prior = replace(self, mean=self.mean + mean_step)
        if self.is_estimated:
            # MacKay's fixed point: squared deviations over the number of items that the data determines.
            # Deviations are smaller when abilities are uncertain; ignoring that would shrink thin banks too far.
            lost = _product(_product(covariance, missing_information), passed_on.mT)
            determined = (1 - (passed_on + lost).diagonal(dim1=1, dim2=2)).sum(0).clamp(min=0)
            squares = deviation.square().sum(0) + _TYPICAL_ITEMS * parameters.new_tensor(_TYPICAL_VARIANCE)
            prior = replace(prior, variance=squares / (determined + _TYPICAL_ITEMS) * (self.variance > 0))
        return prior.mean + deviation, prior


def symmetric(first: Tensor, cross: Tensor, second: Tensor) -> Tensor:
    """Symmetric 2 x 2 matrices from their three entries."""
    return torch.stack([first, cross, cross, second], dim=-1).unflatten(-1, (2, 2))


# Batched matmul is slow on 2 x 2 matrices; broadcasting is not.
def _product(left: Tensor, right: Tensor) -> Tensor:
    return left[:, :, :1] * right[:, :1] + left[:, :, 1:] * right[:, 1:]


def _apply(matrices: Tensor, vectors: Tensor) -> Tensor:
    return matrices[:, :, 0] * vectors[:, :1] + matrices[:, :, 1] * vectors[:, 1:]
