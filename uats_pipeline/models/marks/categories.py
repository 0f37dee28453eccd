"""Which marks an item tells apart.

An answer's credit is its mark as a share of the item's maximum. A bank sorts credit into its own categories, so one
log serves every bank, and a fold's categories come from its training students alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from uats_pipeline.models.matrix import ResponseMatrix

MOST_CATEGORIES = 13
LEAST_ANSWERS = 3
# Credit is compared in whole percent, so that 0.33 and 1/3 are one mark.
_LEVELS = 101
_UNREACHED = 2.0


def level_of(credit: Tensor) -> Tensor:
    return (credit * (_LEVELS - 1) + 0.51).long()


@dataclass(frozen=True)
class Categories:
    """An item of M + 1 categories has M steps. One that is right or wrong has a single step, at full marks.

    Attributes:
        floors: The least credit that passes each step, (items, M). It is above 1 where an item has no such step.
        shares: The mean credit in each category, (items, M + 1).
    """

    floors: Tensor
    shares: Tensor

    @classmethod
    def of(cls, responses: ResponseMatrix) -> "Categories | None":
        """Each distinct mark is a category, and rare ones join a neighbour. None if no item keeps partial credit."""
        if not responses.has_partial_credit.any():
            return None
        credit, items = torch.from_numpy(responses.credit), responses.shape[1]
        cell = torch.from_numpy(responses.item).long() * _LEVELS + level_of(credit)
        counts, sums = (np.bincount(cell, each, items * _LEVELS).reshape(items, -1) for each in (None, credit))
        categories = cls.right_or_wrong(items, MOST_CATEGORIES - 1)
        for item in np.flatnonzero(counts[:, 1:-1].any(1)):
            floors, shares = (torch.from_numpy(each) for each in _merged(counts[item], sums[item]))
            if floors[0] < 1:
                categories.floors[item, : len(floors)], categories.shares[item, : len(shares)] = floors, shares
        return categories.resized(int(categories.steps.max())) if categories.is_partial.any() else None

    @classmethod
    def of_weights(cls, weights: dict[str, Tensor]) -> "Categories | None":
        return cls(weights["floors"], weights["shares"]) if "floors" in weights else None

    @classmethod
    def right_or_wrong(cls, items: int, steps: int = 1) -> "Categories":
        return cls(torch.ones(items, 1), torch.tensor([0.0, 1.0]).repeat(items, 1)).resized(steps)

    @property
    def has_step(self) -> Tensor:
        return self.floors <= 1

    @property
    def steps(self) -> Tensor:
        return self.has_step.sum(1)

    @property
    def is_partial(self) -> Tensor:
        """For each item: whether less than full marks count for something."""
        return self.floors[:, 0] < 1

    def resized(self, steps: int) -> "Categories":
        more = (0, steps - self.floors.shape[1])
        return Categories(pad(self.floors, more, value=_UNREACHED), pad(self.shares, more, value=1.0))

    def of_items(self, index: Tensor) -> "Categories":
        return Categories(self.floors[index], self.shares[index])

    def category(self, items: Tensor, credit: Tensor) -> Tensor:
        """The highest whose floor the credit reaches."""
        return self._by_level[items, level_of(credit)].long()

    def of_responses(self, responses: ResponseMatrix) -> np.ndarray:
        item, credit = torch.from_numpy(responses.item).long(), torch.from_numpy(responses.credit).float()
        return self.category(item, credit).numpy()

    @cached_property
    def _by_level(self) -> Tensor:
        levels = torch.arange(_LEVELS, device=self.floors.device)
        return (level_of(self.floors)[..., None] <= levels).sum(1, dtype=torch.int8)


def _merged(counts: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Floors and shares, from the number and the total credit of the answers at each level.

    Of the neighbours that may merge, those go first that lose the least variance in doing so (Ward's criterion).
    """
    levels = np.union1d(np.flatnonzero(counts), [0, _LEVELS - 1])
    # A hundredth of an answer gives a share to no marks and to full marks, even where nobody got them.
    counts, sums = counts[levels] + 0.01 * (counts[levels] == 0), sums[levels]
    sums[-1] = counts[-1]
    floors = sums / counts
    while len(counts) > 2 and (len(counts) > MOST_CATEGORIES or counts.min() < LEAST_ANSWERS):
        loss = np.diff(sums / counts) ** 2 / (1 / counts[1:] + 1 / counts[:-1])
        has_rare = np.minimum(counts[1:], counts[:-1]) < LEAST_ANSWERS
        starts = np.delete(np.arange(len(counts)), np.lexsort((loss, ~has_rare))[0] + 1)
        counts, sums, floors = np.add.reduceat(counts, starts), np.add.reduceat(sums, starts), floors[starts]
    return floors[1:], sums / counts
