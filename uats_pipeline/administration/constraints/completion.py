"""Keeps a blueprint attainable whatever the selector picks.

Each student holds one whole form that obeys the blueprint and contains all that was asked. An item is eligible
if it can take the place of an unasked item of that form, so no run of picks can end in a dead end.
Shapes: S students, C slots, P open places, and K kinds of item.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from uats_pipeline.administration.constraints.plan import Plan
from uats_pipeline.administration.constraints.planner import Planner
from uats_pipeline.administration.constraints.rules import Limits
from uats_pipeline.administration.constraints.search import CLOSED_VALUE, TYPICAL_VALUE
from uats_pipeline.administration.sittings import Pool
from uats_pipeline.models.algebra.small_matrices import lookup
from uats_pipeline.models.interface import Estimate

_FITS = 0.25


@dataclass(frozen=True)
class Completion:
    """Attributes:
    standing: As `Planner.standing` gives it, (S,).
    current_set: That of each student's last question, (S, 1).
    handicap: What exposure control takes off each slot's value, (S, C + 1).
    """

    planner: Planner
    plan: Plan
    standing: Tensor
    current_set: Tensor | None
    handicap: Tensor | None

    @classmethod
    def start(cls, planner: Planner, pool: Pool, length: int, prior: Estimate, lateness: Tensor | None) -> "Completion":
        """A slot whose `lateness` is above 1 is closed to the student, and is planned only where nothing else fits."""
        handicap, sets = None, planner.rules.sets
        if lateness is not None and planner.plans_ahead:
            handicap = pad(
                (lateness > 1) * (CLOSED_VALUE + (TYPICAL_VALUE * lateness.log().clamp(0, 8)).round()), (0, 1)
            )
        plan = planner.first_plan(pool, length, handicap)
        current_set = plan.open.new_full((len(plan.open), 1), sets.none) if sets else None
        return cls(planner, plan, planner.standing(prior), current_set, handicap)

    @cached_property
    def eligible(self) -> Tensor:
        rules, plan = self.planner.rules, self.plan
        if not plan.open.shape[1]:
            return plan.usable[:, :-1]
        items, open_items = plan.slots.items, plan.open_items
        if len(rules.kinds) < items.shape[1]:
            costs, column = self._costs(rules.kinds[None]), rules.kind_of[items].expand_as(plan.usable)
        else:
            costs, column = self._costs(items), torch.arange(items.shape[1], device=items.device).expand_as(plan.usable)
        eligible = (costs.amin(1) < _FITS).gather(1, column)
        if rules.enemies is not None:
            eligible.scatter_(1, *self._fit_for_their_enemy(rules.enemies, costs, column))
        eligible &= plan.usable
        if rules.rank is not None:
            eligible &= rules.rank[items] <= rules.rank[open_items].amin(1, keepdim=True)
        if rules.sets:
            eligible &= (rules.sets.of[items] == self.current_set) | ~self._is_within_set[:, None]
        return eligible[:, :-1]

    @cached_property
    def owes(self) -> Tensor:
        plan, rules = self.plan, self.planner.rules
        is_short = rules.breach(pad(plan.asked, (0, 1), value=rules.nothing), plan.minimum) > 0
        return is_short & (plan.open != plan.slots.empty).any(1)

    def after(self, slots: Tensor, is_asked: Tensor) -> "Completion":
        """A student who is asked nothing owes nothing, so their other places may be empty too."""
        rules, plan = self.planner.rules, self.plan
        slots = slots.where(is_asked, plan.slots.empty)
        item, items = lookup(plan.slots.items, slots), plan.slots.items
        is_bound_to = 2 * (plan.open == slots)
        usable = plan.usable.scatter(1, slots, False)
        if rules.enemies is not None:
            enemies = rules.enemies[item[:, 0]]
            is_bound_to += (plan.open_items[..., None] == enemies[:, None]).any(2)
            usable.scatter_(1, plan.slots.holding(enemies), False)
        # It takes its own place, or its enemy's, or else the least valuable one that it fits.
        loss = self._values(plan.open) + 1e5 * (self._costs(item)[..., 0] > _FITS) - 1e6 * is_bound_to
        places = plan.open.scatter(1, loss.argmin(1, keepdim=True), plan.open[:, -1:])[:, :-1]
        if rules.rank is not None:
            usable &= rules.rank[items] >= rules.rank[item] * is_asked
        current_set = self.current_set
        if rules.sets and current_set is not None:
            entered = rules.sets.of[item].where(is_asked, rules.sets.none)
            has_left = (entered != current_set) & (current_set != rules.sets.none)
            usable &= rules.sets.of[items] != current_set.where(has_left, -1)
            current_set = entered
        asked = torch.cat([plan.asked, item], dim=1)
        plan = plan._replace(usable=usable, asked=asked, open=places.where(is_asked, plan.slots.empty))
        return replace(self, plan=plan, current_set=current_set)

    def replanned(self, belief: Estimate, is_active: Tensor) -> "Completion":
        planner, plan = self.planner, self.plan
        if not (planner.plans_ahead and plan.open.shape[1]):
            return self
        moved = replace(self, standing=planner.standing(belief))
        is_due = is_active & ~self._is_within_set
        if not (planner.is_due(plan) and len(rows := is_due.nonzero()[:, 0])):
            return moved
        own = plan.of_rows(rows)
        value = planner.values(moved.standing[rows], own.slots.items)
        value = value if self.handicap is None else value - self.handicap[rows]
        return replace(moved, plan=plan.with_open(rows, planner.replanned(own, value)))

    def toward(self, items: Tensor) -> "Completion":
        planner, plan = self.planner, self.plan
        if not (planner.plans_ahead and plan.open.shape[1]):
            return self
        wanted = planner.holding(plan, items[:, : plan.open.shape[1]])
        value = planner.values(self.standing, plan.slots.items)
        value.scatter_add_(1, wanted.open, CLOSED_VALUE * (wanted.open != plan.slots.empty))
        wanted = planner.repaired(wanted, value)
        is_sound = (planner.rules.breach(wanted.form, plan.minimum) == 0) & (
            (wanted.open == plan.slots.empty).sum(1) <= (plan.open == plan.slots.empty).sum(1)
        )
        return replace(self, plan=plan._replace(open=wanted.open.where(is_sound[:, None], plan.open)))

    def admitting(self, slot: Tensor) -> "Completion | None":
        if self.eligible.gather(1, slot):
            return self
        if not self.plan.usable.gather(1, slot):
            return None
        plan = self.plan._replace(open=self.planner.solved(self.plan, int(self.plan.slots.items.gather(1, slot))))
        is_sound = plan.open.eq(slot).any() and not self.planner.rules.breach(plan.form, plan.minimum)
        return replace(self, plan=plan) if is_sound else None

    def _fit_for_their_enemy(self, enemies: Tensor, costs: Tensor, column: Tensor) -> tuple[Tensor, Tensor]:
        """The slots that have an enemy in an open place, and whether each can take that place and has no other."""
        rivals = self.plan.slots.holding(enemies[self.plan.open_items].flatten(1))
        place = torch.arange(rivals.shape[1], device=rivals.device) // enemies.shape[1]
        fits = costs.flatten(1).gather(1, place * costs.shape[2] + column.gather(1, rivals)) < _FITS
        ones = torch.ones_like(rivals, dtype=torch.int16)
        return rivals, fits & (ones.new_zeros(column.shape).scatter_add_(1, rivals, ones).gather(1, rivals) == 1)

    def _costs(self, entering: Tensor) -> Tensor:
        rules, open_items = self.planner.rules, self.plan.open_items
        costs = rules.swap_costs(self._form, open_items, entering, self._limits)
        if rules.rank is None:
            return costs
        # Only the places that are next in order may be taken. Or else the first rank would use up the whole test.
        ranks = rules.rank[open_items]
        return costs + (ranks > ranks.amin(1, keepdim=True))[..., None]

    def _values(self, slots: Tensor) -> Tensor:
        values = self.planner.values(self.standing, lookup(self.plan.slots.items, slots))
        return values if self.handicap is None else values - self.handicap.gather(1, slots)

    @cached_property
    def _form(self) -> Tensor:
        return self.plan.form

    @cached_property
    def _limits(self) -> Limits:
        return self.planner.rules.limits_kept_by(self._form, self.plan.minimum)

    @cached_property
    def _is_within_set(self) -> Tensor:
        """Whether the form has more of the set that the student is in, (S,)."""
        if not (sets := self.planner.rules.sets):
            return torch.zeros_like(self.standing, dtype=torch.bool)
        of_places = sets.of[self.plan.open_items]
        return ((of_places == self.current_set) & (of_places != sets.none)).any(1)
