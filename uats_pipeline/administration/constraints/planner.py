"""Finds each student's first form, and keeps it informative as their ability becomes known."""

import numpy as np
import torch
from torch import Tensor

from uats_pipeline.administration.constraints.blueprint import Blueprint
from uats_pipeline.administration.constraints.forms import closest_form, some_form
from uats_pipeline.administration.constraints.plan import Plan, Slots
from uats_pipeline.administration.constraints.rules import Rules
from uats_pipeline.administration.constraints.search import CLOSED_VALUE, EMPTY_VALUE, TYPICAL_VALUE, Effort, improved
from uats_pipeline.administration.sittings import Pool
from uats_pipeline.base.hashing import mix, uniform
from uats_pipeline.models.interface import Estimate, ResponseModel
from uats_pipeline.models.overall import overall_curves

_WIDEST, _ABILITIES = 3.0, 31
_ERRORS = (0.2, 0.3, 0.45, 0.67, 1.0)
_BEST_ITEMS = 50
_MOST_VALUE = 1000
_ROUNDS_IN_A_TEST = 15
_PLACES_PER_ROUND_OF_SETS = 8
_FIRST_ROUNDS = 3
_VARIED_FORMS = 64
_FORCING, _EXCHANGING, _THOROUGH = Effort(1, 12), Effort(2, 7, 0), Effort(32, 10)


class Planner:
    """An item's value is its information about overall ability, averaged over the student's posterior."""

    def __init__(self, blueprint: Blueprint, model: ResponseModel) -> None:
        self.rules, self._model = Rules(blueprint, model.device), model
        self.plans_ahead = not blueprint.is_nested
        self._values = self._value_table().to(model.device)
        self._typical_forms, self._varied = dict[int, Tensor](), dict[int, Tensor]()

    def standing(self, belief: Estimate) -> Tensor:
        """The row of the table of values that suits each student, (S,)."""
        ability = (belief.ability.detach().clamp(-_WIDEST, _WIDEST) + _WIDEST) * ((_ABILITIES - 1) / (2 * _WIDEST))
        error = torch.bucketize(belief.standard_error.detach(), ability.new_tensor(_ERRORS[:-1]) * 1.22)
        return (ability.round().long() * len(_ERRORS) + error).clamp_(0, len(self._values) - 1)

    def values(self, standing: Tensor, items: Tensor) -> Tensor:
        """Of `items` (S or 1, K)."""
        if len(items) == 1 and items.shape[1] > self.rules.nothing // 2:
            return self._values.index_select(0, standing).index_select(1, items[0])
        return self._values[standing[:, None], items]

    def first_plan(self, pool: Pool, length: int, handicap: Tensor | None) -> Plan:
        """The typical student's form, mended where the pool lacks its items, or where they have a `handicap`."""
        rules, plan = self.rules, self._empty_plan(pool, length)
        typical = self._typical_form(length).expand_as(plan.open)
        plan = self.holding(plan, typical if handicap is None else self._least_handicapped(plan, handicap))
        if len(rows := ((plan.open_items != typical).any(1) | (handicap is not None)).nonzero()[:, 0]):
            own = plan.of_rows(rows)
            within_reach = rules.totals(own.slots.items.where(own.usable, rules.nothing))[:, : rules.counted]
            own.minimum[:, : rules.counted].clamp_(max=within_reach)
            if not self.plans_ahead and rules.enemies is None:
                own = self._of_the_same_kinds(own, typical[0])
            value = self.values(self._before_any_answer(len(rows)), own.slots.items)
            value = value if handicap is None else value - handicap[rows]
            own = self._mended(own, value, int((typical[0] == rules.nothing).sum()))
            if handicap is not None:
                own = own._replace(open=improved(rules, own, value, Effort(0, length)))
                for number in range(_FIRST_ROUNDS):
                    own = own._replace(open=improved(rules, own, value, self._any_effort(number), number))
            plan = plan.with_open(rows, own.open)
        return plan._replace(minimum=plan.minimum.minimum(rules.totals(plan.form)))

    def is_due(self, plan: Plan) -> bool:
        """In a test of sets, it is between them that a plan is made anew."""
        asked, to_come = plan.asked.shape[1], plan.open.shape[1]
        is_time = bool(self.rules.sets) or asked % max((asked + to_come) // _ROUNDS_IN_A_TEST, 1) == 0
        return self.plans_ahead and is_time

    def replanned(self, plan: Plan, value: Tensor) -> Tensor:
        """The open places."""
        for number in range(self._rounds(plan)):
            effort, key = _EXCHANGING if self.rules.sets else _FORCING, 1000 * plan.asked.shape[1] + number
            plan = plan._replace(open=improved(self.rules, plan, value, effort, key))
        return plan.open

    def holding(self, plan: Plan, items: Tensor) -> Plan:
        """With these items in its open places, as far as they are usable. It may then break the blueprint."""
        slots = plan.slots.holding(items)
        return plan._replace(open=slots.where(plan.usable.gather(1, slots), plan.slots.empty))

    def repaired(self, plan: Plan, value: Tensor) -> Plan:
        """By swaps alone, which may not be enough."""
        return plan._replace(open=improved(self.rules, plan, value, Effort(0, plan.open.shape[1] + 4)))

    def solved(self, plan: Plan, wanted: int | None = None) -> Tensor:
        """The open places of one student, by integer programming. They hold any `wanted` item, or else are empty."""
        nothing, places = self.rules.nothing, plan.open.shape[1]
        asked, usable = plan.asked[plan.asked != nothing].cpu().numpy(), plan.slots.items[plan.usable].cpu().numpy()
        kept = None if wanted is None else np.r_[asked, wanted]
        form = np.setdiff1d(closest_form(self.rules.blueprint, usable, len(asked) + places, kept), asked)
        return plan.slots.holding(plan.open.new_tensor([[*form, *[nothing] * (places - len(form))]]))

    def _of_the_same_kinds(self, plan: Plan, form: Tensor) -> Plan:
        """With as many items of each kind as `form` has, where the pool allows. It saves a swap for each."""
        rules = self.rules
        wanted = torch.bincount(rules.kind_of[form[form != rules.nothing]], minlength=len(rules.kinds) + 1)
        kind, slots = rules.kind_of[plan.slots.items].where(plan.usable, len(rules.kinds)).sort(stable=True)
        rank = torch.arange(kind.shape[1], device=kind.device) - torch.searchsorted(kind, kind)
        is_taken, places = rank < wanted[kind], plan.open.shape[1]
        taken = plan.open.new_full((len(kind), places + 1), plan.slots.empty)
        return plan._replace(open=taken.scatter_(1, (is_taken.cumsum(1) - 1).where(is_taken, places), slots)[:, :-1])

    def _mended(self, plan: Plan, value: Tensor, empty_places: int) -> Plan:
        """By search for everyone at once, and then exactly for those whom that leaves short."""
        rules = self.rules

        def faulty(*, if_short: bool) -> Tensor:
            held = (plan.open != plan.slots.empty).sum(1)
            is_short = (held < plan.open.shape[1] - empty_places) & (held < plan.usable.sum(1))
            return ((rules.breach(plan.form, plan.minimum) > 0) | (is_short & if_short)).nonzero()[:, 0]

        for number in range(12 if self.plans_ahead else 3):
            if not len(rows := faulty(if_short=True)):
                return plan
            own = plan.of_rows(rows)
            if number and self.plans_ahead:
                own = own._replace(open=improved(rules, own, value[rows], self._any_effort(number, 4), number))
            plan = plan.with_open(rows, self.repaired(own, value[rows]).open)
        # Under nested bounds alone, a form that no swap lengthens is as long as can be.
        for row in faulty(if_short=self.plans_ahead or rules.enemies is not None)[:, None]:
            plan = plan.with_open(row, self.solved(plan.of_rows(row)))
        return plan

    def _rounds(self, plan: Plan) -> int:
        return max(plan.open.shape[1] // _PLACES_PER_ROUND_OF_SETS, 1) if self.rules.sets else 1

    def _any_effort(self, number: int, trials: int | None = None) -> Effort:
        """Each kind of trial in turn."""
        choices = [_EXCHANGING._replace(grouping=each) for each in range(len(self.rules.groupings))]
        choices += [_FORCING] * (not self.rules.sets)
        effort = choices[number % len(choices)]
        return effort._replace(trials=trials or effort.trials)

    def _empty_plan(self, pool: Pool, length: int) -> Plan:
        slots, students = Slots.of(pool, self.rules.nothing), len(pool.available)
        usable = torch.nn.functional.pad(pool.available, (0, 1)) & self.rules.allowed[slots.items]
        places = pool.items.new_full((students, length), slots.empty)
        return Plan(slots, usable, places[:, :0], places, self.rules.minimum.repeat(students, 1), pool.student_keys)

    def _typical_form(self, length: int) -> Tensor:
        """The best that is found for a student of whom nothing is known, (1, length)."""
        if length not in self._typical_forms:
            rules, found = self.rules, some_form(self.rules.blueprint, length)
            items = torch.arange(rules.nothing, device=self._model.device)[None]
            plan = self._empty_plan(Pool(items, items >= 0, items[0, :1]), length)
            plan = self.holding(plan, items.new_tensor([[*found, *[rules.nothing] * (length - len(found))]]))
            value = self.values(self._before_any_answer(1), plan.slots.items)
            for number in range(16 if self.plans_ahead else 0):
                effort = _THOROUGH._replace(grouping=self._any_effort(number).grouping)
                plan = plan._replace(open=improved(rules, plan, value, effort, number))
            self._typical_forms[length] = plan.open_items
        return self._typical_forms[length]

    def _least_handicapped(self, plan: Plan, handicap: Tensor) -> Tensor:
        """Each student's best of many varied forms, since a few swaps cannot rid one form of every item."""
        forms = self._varied_forms(plan.open.shape[1])
        holds = handicap.new_zeros(self.rules.nothing + 1, len(forms)).scatter_(0, forms.T, 1.0)[plan.slots.items]
        value = self.values(self._before_any_answer(len(handicap)), plan.slots.items) - handicap
        value = value.masked_fill_(~plan.usable, EMPTY_VALUE)
        return forms[(value @ holds[0] if len(holds) == 1 else (value[:, None] @ holds)[:, 0]).argmax(1)]

    def _varied_forms(self, length: int) -> Tensor:
        """The ends of walks from the typical form, in which a random half of the items is unwanted at each step."""
        if length not in self._varied:
            rules, items = self.rules, torch.arange(self.rules.nothing, device=self._model.device)[None]
            keys = torch.arange(_VARIED_FORMS, device=items.device)
            plan = self._empty_plan(Pool(items, (items >= 0).expand(len(keys), -1), keys), length)
            plan = self.holding(plan, self._typical_form(length).expand_as(plan.open))
            value = self.values(self._before_any_answer(len(keys)), plan.slots.items)
            drawn_for = rules.sets.stands_for(plan.slots.items) if rules.sets else plan.slots.items
            for number in range(16):
                is_unwanted = uniform(mix(mix(keys, number // 4)[:, None], drawn_for)) < 0.5
                effort = self._any_effort(number, 2)
                plan = plan._replace(open=improved(rules, plan, value - CLOSED_VALUE * is_unwanted, effort, number))
            self._varied[length] = plan.open_items
        return self._varied[length]

    def _before_any_answer(self, students: int) -> Tensor:
        return self.standing(self._model.prior(students))

    @torch.no_grad()
    def _value_table(self) -> Tensor:
        """One row per ability and standard error, and a column per item and for an empty place."""
        values = torch.zeros(_ABILITIES * len(_ERRORS), self.rules.nothing)
        if self.plans_ahead:
            nodes, items = torch.linspace(-4, 4, 41), torch.arange(self.rules.nothing, device=self._model.device)
            origin = self._model.prior(1).mean
            information = torch.cat([overall_curves(self._model, part.to(origin), items)[1] for part in nodes.split(8)])
            means = torch.linspace(-_WIDEST, _WIDEST, _ABILITIES).view(-1, 1, 1)
            weights = ((nodes - means) / torch.tensor(_ERRORS)[:, None]).square().mul(-0.5).softmax(2).flatten(0, 1)
            values = weights.double() @ information.double().cpu().nan_to_num()
            best = values.topk(min(_BEST_ITEMS, len(items))).values.mean(1, keepdim=True).clamp(min=1e-12)
            values = (TYPICAL_VALUE * values / best).clamp(max=_MOST_VALUE).round().float()
        return torch.nn.functional.pad(values, (0, 1), value=EMPTY_VALUE)
