"""The offsets of items' steps while they are being fitted.

They are solved for within each Newton step, and drop out of it (a Schur complement). So the priors, the test of drift
and the standard errors see an item with partial credit as they see any other: as loadings and an intercept.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from uats_pipeline.models.algebra.small_matrices import diagonals, outer, times
from uats_pipeline.models.logistic.step_control import StepControl, largest_move
from uats_pipeline.models.marks.categories import Categories
from uats_pipeline.models.marks.curves import StepCurve
from uats_pipeline.models.marks.scheme import MarkScheme
from uats_pipeline.models.matrix import ResponseMatrix

_VARIANCE, _FLAT_VARIANCE = 3.0**2, 100.0**2
_LONGEST_STEP = 1.0
_MOST_OF_A_GAP = 0.7


@dataclass(frozen=True)
class StepEstimates:
    """On the CPU: the `offsets` (items, M), their `variance`, and their covariance with the rest (items, M, P)."""

    categories: Categories
    offsets: Tensor
    variance: Tensor
    cross: Tensor

    @property
    def weights(self) -> dict[str, Tensor]:
        return {"offsets": self.offsets.float(), "floors": self.categories.floors, "shares": self.categories.shares}

    def of_items(self, index: Tensor) -> "StepEstimates":
        parts = self.offsets, self.variance, self.cross
        return StepEstimates(self.categories.of_items(index), *(part[index] for part in parts))


def offset_variance(estimate_prior: bool) -> float:
    return _VARIANCE if estimate_prior else _FLAT_VARIANCE


def starting_logits(curve: StepCurve, categories: Categories, responses: ResponseMatrix) -> tuple[Tensor, Tensor]:
    """Each item's intercept and offsets, from the number of answers in each of its categories."""
    size, has_step = categories.shares.shape[1], categories.has_step
    cells = responses.item.astype(np.int64) * size + categories.of_responses(responses)
    counts = torch.from_numpy(np.bincount(cells, minlength=len(has_step) * size)).view(-1, size).double()
    counts += 0.5 * (torch.arange(size) <= categories.steps[:, None])
    logits = curve.starting_logits(counts.T).T.where(has_step, 0.0)
    intercept = logits.sum(1) / categories.steps
    return intercept, (logits - intercept[:, None]) * has_step


class Steps:
    """Attributes:
    rows: The items that have partial credit. The other tensors here have a row for each of those alone.
    """

    def __init__(
        self,
        curve: StepCurve,
        categories: Categories,
        offsets: Tensor,
        prior: tuple[Tensor, Tensor],
        device: torch.device,
    ) -> None:
        """For every item: the `offsets` to start from, and the `prior`'s mean (items, M) and variance (items,).

        A variance of zero holds an item's offsets at that mean.
        """
        self.curve, self.categories, rows = curve, categories, categories.is_partial.nonzero()[:, 0]
        self.rows, self.offsets = rows.to(device), offsets[rows].double().to(device)
        self._own = Categories(categories.floors[rows].to(device), categories.shares[rows].to(device))
        self._mean, self._variance = (part[rows].to(self.offsets) for part in prior)
        self._control = StepControl(self.offsets, _LONGEST_STEP)

    @classmethod
    def free(
        cls, curve: StepCurve, categories: Categories, offsets: Tensor, estimate_prior: bool, device: torch.device
    ) -> "Steps":
        prior = torch.zeros_like(offsets), torch.full((len(offsets),), offset_variance(estimate_prior))
        return cls(curve, categories, offsets, prior, device)

    @property
    def scheme(self) -> MarkScheme:
        return MarkScheme(self.curve, self._own, self.offsets.float())

    def release(self, is_freed: Tensor, variance: float) -> None:
        self._variance = self._variance.masked_fill(is_freed[self.rows], variance)

    def profile(self, gradient: Tensor, information: Tensor) -> tuple[Tensor, Tensor]:
        """From the derivatives in an item's P parameters and then its M offsets, those in the P alone."""
        size, has_step = gradient.shape[1] - self.offsets.shape[1], self._own.has_step.to(self.offsets)
        gradient, information = gradient.double(), information.double()
        own, shared = information[:, size:, size:], information[:, size:, :size]
        summing_to_zero = has_step.diag_embed() - outer(has_step) / has_step.sum(1)[:, None, None]
        freedom = self._variance[:, None, None] * summing_to_zero
        system = freedom @ own
        diagonals(system).add_(1)
        self._covariance = torch.linalg.solve(system, freedom)
        away = self.offsets - self._mean
        self._alone = times(self._covariance, gradient[:, size:] + times(own, away)) - away
        self._reaction = -self._covariance @ shared
        return (
            gradient[:, :size] - times(shared.mT, self._alone),
            information[:, :size, :size] + shared.mT @ self._reaction,
        )

    def follow(self, move: Tensor) -> float:
        """After `profile`, for a `move` (items, P) of the other parameters. Returns how far the offsets had to go."""
        wanted = self._alone + times(self._reaction, move[self.rows].double())
        step = self._control.limit(wanted)
        if self.curve.is_ordered and step.shape[1] > 1:
            closing = (step.diff() / -self.offsets.diff()).where(self._own.has_step[:, 1:], 0.0)
            step = step / (closing.amax(1, keepdim=True) / _MOST_OF_A_GAP).clamp(min=1)
        self.offsets = self.offsets + step
        return largest_move(wanted, self._covariance)

    def estimates(self, covariance: Tensor) -> StepEstimates:
        """After `profile`, given the `covariance` (items, P, P) of the other parameters."""
        cross = self._reaction @ covariance[self.rows].double()
        variance = diagonals(self._covariance + cross @ self._reaction.mT)
        parts = (
            part.new_zeros(len(covariance), *part.shape[1:]).index_copy_(0, self.rows, part).cpu()
            for part in (self.offsets, variance, cross)
        )
        return StepEstimates(self.categories, *parts)
