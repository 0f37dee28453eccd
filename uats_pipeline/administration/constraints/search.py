"""Improve many planned forms at once, by local search.

A trial disturbs a form: it exchanges one group for another, or forces one item in or out. Single swaps then mend the
bounds and add value. A student keeps the best trial only if it is better than the form that they had.
Values are whole numbers, so that sums of them do not depend on the order of adding.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from uats_pipeline.administration.constraints.plan import Plan
from uats_pipeline.administration.constraints.rules import GroupRules, Limits, Rules
from uats_pipeline.base.hashing import mix, uniform
from uats_pipeline.models.algebra.small_matrices import lookup

TYPICAL_VALUE = 100.0
EMPTY_VALUE = -2000.0
CLOSED_VALUE = 400.0
"""What an item loses by being closed to a student."""
_PRICE, _DEAREST = 8192.0, 32.0
_NEVER = -1e9
# Forcing in an item needs more of both, or every round tries the same few and the form stays some percent short.
_CANDIDATES, _CANDIDATES_IN_FORCING = 56, 112
_LUCK, _LUCK_IN_FORCING = 15.0, 70.0
_PER_UNLIKENESS = 50.0


class Effort(NamedTuple):
    """With no `trials`, the form is mended as it is. They exchange groups of one `grouping`, or else force in items."""

    trials: int
    swaps: int
    grouping: int | None = None


def improved(rules: Rules, plan: Plan, value: Tensor, effort: Effort, key: int = 0) -> Tensor:
    """The open places after one round of trials. `value` is each slot's, (N, C + 1)."""
    trials, grouping = max(effort.trials, 1), effort.grouping
    count, device = len(value), value.device
    owner = torch.arange(count, device=device).repeat_interleave(trials)
    number = torch.arange(trials, device=device).repeat(count)
    trial, wish = plan.of_rows(owner), value[owner]
    limits, keys = trial.limits(rules), mix(mix(trial.keys, key), number)
    if effort.trials and grouping is not None:
        places, uses = _exchanged(rules.groupings[grouping], trial, wish, limits.uses[grouping], keys)
        trial = trial._replace(open=places)
        limits = limits._replace(uses=(*limits.uses[:grouping], uses, *limits.uses[grouping + 1 :]))
    is_forcing = effort.trials and grouping is None
    if is_forcing:
        trial, is_whole = _without_one_unwanted(trial, wish, keys)
    candidates = _candidates(rules, trial, wish, limits, _CANDIDATES_IN_FORCING if is_forcing else _CANDIDATES)
    if is_forcing:
        wish = _with_one_forced(trial, wish, candidates.where(is_whole, trial.slots.empty), keys)
    places = _descend(rules, trial, wish, limits, candidates, effort.swaps)
    places = torch.cat([plan.open[:, None], places.unflatten(0, (count, trials))], dim=1)
    owner = torch.arange(count, device=device).repeat_interleave(trials + 1)
    items = lookup(plan.slots.items, places.flatten(1)).view(len(owner), -1)
    breach = rules.breach(torch.cat([plan.asked[owner], items], dim=1), plan.minimum[owner]).view(count, -1)
    worth = value.gather(1, places.flatten(1)).view_as(places).sum(2) + _NEVER * breach
    return places[torch.arange(count, device=device), worth.argmax(1)]


def _candidates(rules: Rules, plan: Plan, value: Tensor, limits: Limits, count: int) -> Tensor:
    """The slots that may enter: first those that a bound is short of, and then the best of each kind, (N, W)."""
    items, form = plan.slots.items, plan.form
    is_free = plan.usable.scatter(1, plan.open, False)
    if rules.enemies is not None:
        is_free.scatter_(1, plan.slots.holding(rules.enemies[plan.open_items].flatten(1)), False)
    for groups, uses in zip(rules.groupings, limits.uses, strict=True):
        is_free &= uses.gather(1, groups.of[items].expand_as(is_free))
    kind, value = rules.kind_of[items].expand_as(value), value.masked_fill(~is_free, _NEVER)
    best = value.new_full((len(value), len(rules.kinds)), _NEVER).scatter_reduce_(1, kind, value, "amax")
    is_short = (rules.totals(form) < plan.minimum)[:, : rules.counted].float()
    is_needed = (is_short @ rules.content[rules.kinds].T).clamp_(max=1)
    priority = value + _PRICE * (value == best.gather(1, kind)) + _PRICE / 2 * is_needed.gather(1, kind)
    priority, slots = priority.topk(min(count, value.shape[1]))
    # The last is an empty place, for a form that has one item too many.
    return torch.nn.functional.pad(
        slots.masked_fill_(priority < _NEVER / 2, plan.slots.empty), (0, 1), value=plan.slots.empty
    )


def _descend(rules: Rules, plan: Plan, value: Tensor, limits: Limits, candidates: Tensor, swaps: int) -> Tensor:
    """Make each form's best swap, again and again. A bound that stays broken grows dearer, which ends a stalemate."""
    places, slots = plan.open.shape[1], torch.cat([plan.open, candidates], dim=1)
    items, value, asked = lookup(plan.slots.items, slots), value.gather(1, slots), plan.asked
    order, rows = torch.arange(slots.shape[1], device=slots.device).repeat(len(slots), 1), torch.arange(len(slots))
    rows, prices = rows.to(slots.device), value.new_ones(len(slots), rules.counted)
    for _ in range(swaps):
        now = order[rows]
        held, worth = items[rows].gather(1, now), value[rows].gather(1, now)
        form = torch.cat([asked[rows], held[:, :places]], dim=1)
        is_broken = rules.breaches(rules.totals(form), limits.minimum)[:, : rules.counted] > 0
        costs = rules.swap_costs(form, held[:, :places], held[:, places:], limits, prices)
        gains = costs.mul_(-_PRICE).add_(worth[:, None, places:])
        gain, leaving = (gains.amax(2) - worth[:, :places]).max(1, keepdim=True)
        entering = places + gains[torch.arange(len(rows), device=rows.device), leaving[:, 0]].argmax(1, keepdim=True)
        pair = torch.cat([leaving, entering.where(gain > 0, leaving)], dim=1)
        order[rows] = now.scatter(1, pair, now.gather(1, pair.flip(1)))
        if not len(going := ((gain[:, 0] > 0) | is_broken.any(1)).nonzero()[:, 0]):
            break
        rows, prices, limits = (
            rows[going],
            (prices + prices * is_broken).clamp_(max=_DEAREST)[going],
            limits.of_rows(going),
        )
    return slots.gather(1, order[:, :places])


def _without_one_unwanted(plan: Plan, value: Tensor, keys: Tensor) -> tuple[Plan, Tensor]:
    """And which forms had none, (N, 1). An item is unwanted if exposure control has made its value negative."""
    is_unwanted = (value.gather(1, plan.open) < 0) & (plan.open != plan.slots.empty)
    chance, place = (uniform(mix(keys[:, None], plan.open_items)) * is_unwanted).max(1, keepdim=True)
    gone = plan.open.gather(1, place).where(chance > 0, plan.slots.empty)
    places = plan.open.masked_fill(plan.open == gone, plan.slots.empty)
    return plan._replace(open=places, usable=plan.usable.scatter(1, gone, False)), chance == 0


def _with_one_forced(plan: Plan, value: Tensor, candidates: Tensor, keys: Tensor) -> Tensor:
    lucky = value.gather(1, candidates) + _luck(keys, lookup(plan.slots.items, candidates), _LUCK_IN_FORCING)
    forced = candidates.gather(1, lucky.argmax(1, keepdim=True))
    return value.scatter_add(1, forced, 8 * _PRICE * (forced != plan.slots.empty))


def _exchanged(groups: GroupRules, plan: Plan, value: Tensor, uses: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """The open places and the groups in use, once a poor group has given way to a good and similar one.

    Either may be none, where the number of groups is free to change.
    """
    group, every = groups.of[plan.slots.items].expand_as(value), torch.arange(groups.none + 1, device=value.device)
    # A group is worth the mean of its better items. One outstanding item counts no more than a good one.
    weight = plan.usable * value.clamp(1, TYPICAL_VALUE).double()
    size, mass, worth = (
        each.new_zeros(uses.shape).scatter_add_(1, group, each)
        for each in (plan.usable.double(), weight, weight * value.clamp(max=TYPICAL_VALUE))
    )
    worth = (worth / mass.clamp(min=1)).round().float()
    worth[:, -1] = value.gather(1, plan.open).median(1).values
    worth += _luck(keys, every[None], _LUCK)
    totals = (uses.float() @ groups.weights)[:, None]
    may_leave = uses & (groups.counts(plan.asked) == 0)
    may_leave[:, -1] = (groups.breach_of_number(totals + groups.weights[:-1]) == 0).any(1)
    old = worth.masked_fill(~may_leave, torch.inf).argmin(1, keepdim=True)
    old = old.where(may_leave.gather(1, old), groups.none)
    may_enter = ~uses & (size >= groups.least)
    may_enter[:, -1] = old[:, 0] != groups.none
    unlikeness = torch.cdist(groups.content[old[:, 0]], groups.content, p=1).masked_fill_(old == groups.none, 0)
    unlikeness[:, -1] = 0
    breach = groups.breach_of_number(totals - groups.weights[old] + groups.weights)
    appeal = worth - (_PER_UNLIKENESS * unlikeness).round() - _PRICE * breach
    new = appeal.masked_fill(~may_enter, -torch.inf).argmax(1, keepdim=True)
    new = new.where(may_enter.gather(1, new), groups.none)

    is_entering = plan.usable & (group == new) & (new != groups.none)
    best, entering = value.masked_fill(~is_entering, _NEVER).topk(min(plan.open.shape[1], value.shape[1]))
    entering.masked_fill_(best == _NEVER, plan.slots.empty)
    is_leaving = (group.gather(1, plan.open) == old) & (old != groups.none)
    places = entering.gather(1, (is_leaving.cumsum(1) - 1).clamp(0, entering.shape[1] - 1)).where(is_leaving, plan.open)
    return places, uses.scatter(1, old, False).scatter_(1, new, True).index_fill_(1, every[-1:], True)


def _luck(keys: Tensor, of: Tensor, spread: float) -> Tensor:
    return (spread * uniform(mix(keys[:, None], of)).logit()).round_()
