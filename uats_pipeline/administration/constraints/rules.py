"""A blueprint on a device, and how far forms are from obeying it.

Shapes: N forms, P places, W candidates, B bounds and G groups. The index one past the bank is an empty place, which
has no content, no group and no enemies. A breach is counted in items: one too many or too few is 1.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, embedding_bag

from uats_pipeline.administration.constraints.blueprint import TOLERANCE, Blueprint, Groups

_UNLIMITED = 1e6
# However little a sum is out by, it counts for this much.
_LEAST_BREACH = 0.5


class Limits(NamedTuple):
    """What each form is held to.

    Attributes:
        minimum: Of each bound, which is lower for a student whose pool cannot reach it, (N, B).
        uses: For each grouping, the groups that the form must use, (N, G + 1). It may use no other.
    """

    minimum: Tensor
    uses: tuple[Tensor, ...]

    def of_rows(self, rows: Tensor) -> "Limits":
        return Limits(self.minimum[rows], tuple(each[rows] for each in self.uses))


class GroupRules:
    """The last group is that of the items which have none."""

    def __init__(self, groups: Groups, blueprint: Blueprint, device: torch.device) -> None:
        self.none, bounds = len(groups), groups.bounds
        self.of = torch.as_tensor(np.r_[groups.of, self.none], device=device).long()
        parts = np.r_[groups.least, 0], np.r_[groups.most, _UNLIMITED], np.pad(bounds.weights, ((0, 1), (0, 0)))
        self.least, self.most, self.weights, self.minimum, self.maximum = (
            torch.as_tensor(each, dtype=torch.float32, device=device)
            for each in (*parts, bounds.minimum, bounds.maximum)
        )
        counted = blueprint.bounds
        content = np.zeros((self.none + 1, counted.is_count.sum()))
        np.add.at(content, groups.of, (counted.weights / (1 + counted.maximum - counted.minimum))[:, counted.is_count])
        # What a group's average item adds to the bounds, the tight ones counting most.
        sizes = np.bincount(groups.of, minlength=self.none + 1).clip(1)
        self.content = torch.as_tensor(content / sizes[:, None], dtype=torch.float32, device=device)

    def stands_for(self, items: Tensor) -> Tensor:
        """A number that the items of a group share, and that any other item has to itself."""
        return items.where(self.of[items] == self.none, -1 - self.of[items])

    def counts(self, items: Tensor) -> Tensor:
        counts = self.least.new_zeros(len(items), self.none + 1)
        return counts.scatter_add_(1, self.of[items], counts.new_ones(items.shape))

    def used(self, items: Tensor) -> Tensor:
        return (self.counts(items) > 0).index_fill_(1, self.of[-1:], True)

    def breach(self, counts: Tensor, uses: Tensor) -> Tensor:
        return _excess(counts, self.least * uses, self.most * uses)

    def breach_of_number(self, totals: Tensor) -> Tensor:
        """From the totals of the groups that are used, (..., bounds)."""
        return _excess(totals, self.minimum, self.maximum).sum(-1)


class Rules:
    """The bounds are in the order: counts, and then sums in units of their mean item.

    Items of one kind can take each other's place in any form, enemies aside. `kinds` has one item of each.
    """

    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        self.blueprint, self.nothing, bounds = blueprint, len(blueprint.allowed), blueprint.bounds
        order, self.counted = np.argsort(~bounds.is_count, kind="stable"), int(bounds.is_count.sum())
        unit = np.where(bounds.is_count, 1, abs(bounds.weights).sum(0) / (bounds.weights != 0).sum(0).clip(1))
        weights = np.pad((bounds.weights / unit)[:, order], ((0, 1), (0, 0)))
        self.weights, self.minimum, self.maximum = (
            torch.as_tensor(each, device=device)
            for each in (weights, (bounds.minimum / unit)[order], (bounds.maximum / unit)[order])
        )
        self.content = self.weights[:, : self.counted].float().contiguous()
        self._summed = self.weights[:, self.counted :].contiguous()
        self.groupings = [GroupRules(groups, blueprint, device) for groups in blueprint.groupings]
        self.sets = self.groupings[0] if blueprint.sets else None
        described = np.column_stack(
            [weights, *(each.of.cpu().numpy() for each in self.groupings), np.zeros(len(weights))]
        )
        _, kinds, kind_of = np.unique(described, axis=0, return_index=True, return_inverse=True)
        self.kinds, self.kind_of, self.allowed = (
            torch.as_tensor(each, device=device) for each in (kinds, kind_of, np.pad(blueprint.allowed, (0, 1)))
        )
        rank = blueprint.rank
        self.rank = None if rank is None else torch.as_tensor(np.append(rank, rank.max() + 1), device=device).int()
        self.enemies = _enemy_table(blueprint).to(device) if len(blueprint.enemy_pairs) else None

    def totals(self, items: Tensor) -> Tensor:
        """(N, B)."""
        # Counts are exact in single precision, where adding them is many times faster.
        counts = _sums(items, self.content).double()
        return torch.cat([counts, _sums(items, self._summed)], dim=1) if self._summed.shape[1] else counts

    def limits_kept_by(self, items: Tensor, minimum: Tensor) -> Limits:
        return Limits(minimum, tuple(groups.used(items) for groups in self.groupings))

    def breaches(self, totals: Tensor, minimum: Tensor) -> Tensor:
        """Of each bound, (N, B)."""
        return _breach_of_sum(totals, minimum, self.maximum)

    def breach(self, items: Tensor, minimum: Tensor) -> Tensor:
        """Of all the rules together, (N,)."""
        total = self.breaches(self.totals(items), minimum).sum(1)
        for groups in self.groupings:
            counts = groups.counts(items)
            total = total + groups.breach(counts, counts > 0).sum(1)
            total = total + groups.breach_of_number((counts > 0).float() @ groups.weights)
        if self.enemies is not None:
            rivals, held = self.enemies[items].flatten(1), items.sort().values
            found = held.gather(1, torch.searchsorted(held, rivals).clamp_(max=items.shape[1] - 1))
            total = total + (found == rivals).sum(1)
        return total

    def swap_costs(
        self, form: Tensor, leaving: Tensor, entering: Tensor, limits: Limits, prices: Tensor | float = 1.0
    ) -> Tensor:
        """The change in the breach if one of `leaving` (N, P) gave way to one of `entering` (N or 1, W), (N, P, W).

        Enemies are not counted. `prices` (N, counts) weighs the bounds that are counts.
        """
        if len(self.kinds) < leaving.shape[1]:
            by_kind = self.swap_costs(form, self.kinds.expand(len(form), -1), entering, limits, prices)
            rows = self.kind_of[leaving] + len(self.kinds) * torch.arange(len(form), device=form.device)[:, None]
            return embedding(rows, by_kind.flatten(0, 1))
        totals, counts = self.totals(form), slice(self.counted)
        moves = totals.new_tensor([-1, 0, 1]).view(3, 1, 1)
        fewer, now, more = _excess(totals[:, counts] + moves, limits.minimum[:, counts], self.maximum[counts]).float()
        loses, gains = ((fewer - now) * prices)[:, None], ((more - now) * prices)[:, None]
        lost = embedding(leaving, self.content) * loses
        per_bound = gains - lost - embedding(leaving, self.content) * gains
        gained = embedding(entering, self.content).mT
        costs = (per_bound @ (gained[0] if len(gained) == 1 else gained)).add_(lost.sum(2, keepdim=True))
        for bound in range(self.counted, totals.shape[1]):
            weights, total = self.weights[:, bound], totals[:, bound, None, None]
            within = limits.minimum[:, bound, None, None], self.maximum[bound]
            swapped = total - weights[leaving][..., None] + weights[entering][:, None]
            costs += _breach_of_sum(swapped, *within) - _breach_of_sum(total, *within)
        for groups, uses in zip(self.groupings, limits.uses, strict=True):
            fewer, now, more = groups.breach(groups.counts(form) + moves.float(), uses)
            old, new = groups.of[leaving], groups.of[entering].expand(len(form), -1)
            moved = (fewer - now).gather(1, old)[..., None] + (more - now).gather(1, new)[:, None]
            costs += moved.mul_(old[..., None] != new[:, None])
        return costs


def _sums(items: Tensor, weights: Tensor) -> Tensor:
    if not (items.shape[1] and weights.shape[1]):
        return weights.new_zeros(len(items), weights.shape[1])
    return embedding_bag(items, weights, mode="sum")


def _excess(totals: Tensor, minimum: Tensor, maximum: Tensor) -> Tensor:
    return torch.maximum(minimum - totals, totals - maximum).clamp_(min=0)


def _breach_of_sum(totals: Tensor, minimum: Tensor, maximum: Tensor) -> Tensor:
    excess = _excess(totals, minimum, maximum)
    return excess.clamp(min=_LEAST_BREACH) * (excess > TOLERANCE**2)


def _enemy_table(blueprint: Blueprint) -> Tensor:
    """Each item's enemies, padded with -1, (items + 1, most enemies)."""
    item, enemy = np.unique(np.r_[blueprint.enemy_pairs, blueprint.enemy_pairs[:, ::-1]], axis=0).T
    place = np.arange(len(item)) - np.searchsorted(item, item)
    table = np.full((len(blueprint.allowed) + 1, place.max() + 1), -1)
    table[item, place] = enemy
    return torch.from_numpy(table)
