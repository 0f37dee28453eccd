"""Each student's planned form: the items that were asked, and others that would complete the test."""

from typing import NamedTuple

import torch
from torch import Tensor

from uats_pipeline.administration.constraints.rules import Limits, Rules
from uats_pipeline.administration.sittings import Pool
from uats_pipeline.models.algebra.small_matrices import lookup


class Slots(NamedTuple):
    """A pool's bank indices with one more slot, which is empty; the same in ascending order; and their slots.

    Each is (N or 1, C + 1).
    """

    items: Tensor
    ascending: Tensor
    order: Tensor

    @classmethod
    def of(cls, pool: Pool, nothing: int) -> "Slots":
        items = torch.nn.functional.pad(pool.items, (0, 1), value=nothing)
        # Padding repeats an item that comes before it, which a stable sort finds first.
        return cls(items, *items.sort(stable=True))

    @property
    def empty(self) -> int:
        return self.items.shape[1] - 1

    def holding(self, items: Tensor) -> Tensor:
        """The slot of each of `items` (N, K), or the empty one."""
        ascending = self.ascending[0] if len(self.items) == 1 else self.ascending
        slots = lookup(self.order, torch.searchsorted(ascending, items.contiguous()))
        return slots.masked_fill_(lookup(self.items, slots) != items, self.empty)

    def of_rows(self, rows: Tensor) -> "Slots":
        return self if len(self.items) == 1 else Slots(*(part[rows] for part in self))


class Plan(NamedTuple):
    """Attributes:
    usable: The slots that what was asked does not rule out, (N, C + 1).
    asked: Bank indices, (N, T).
    open: The slots of the places that are still to come, (N, P).
    minimum: As in `Limits`.
    keys: They seed the search, (N,).
    """

    slots: Slots
    usable: Tensor
    asked: Tensor
    open: Tensor
    minimum: Tensor
    keys: Tensor

    @property
    def open_items(self) -> Tensor:
        return lookup(self.slots.items, self.open)

    @property
    def form(self) -> Tensor:
        return torch.cat([self.asked, self.open_items], dim=1)

    def limits(self, rules: Rules) -> Limits:
        return rules.limits_kept_by(self.form, self.minimum)

    def of_rows(self, rows: Tensor) -> "Plan":
        return Plan(self.slots.of_rows(rows), *(part[rows] for part in self[1:]))

    def with_open(self, rows: Tensor, places: Tensor) -> "Plan":
        return self._replace(open=self.open.index_copy(0, rows, places))
