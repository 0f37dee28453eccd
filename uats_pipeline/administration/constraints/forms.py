"""Whole test forms that obey a blueprint, found by integer programming."""

from functools import lru_cache

import numpy as np

from uats_pipeline.administration.constraints.blueprint import TOLERANCE, Blueprint, Groups
from uats_pipeline.administration.constraints.programme import INFEASIBLE, InfeasibleError, Programme
from uats_pipeline.errors import UatsError

_NODES = 10_000
EXCLUSIONS = "the items in constraints.exclude left out"


@lru_cache(maxsize=32)
def some_form(blueprint: Blueprint, length: int) -> np.ndarray:
    """Bank indices of as long a form as the blueprint allows, up to `length`, or else of the one that comes closest."""
    return closest_form(blueprint, np.flatnonzero(blueprint.allowed), length)


def closest_form(blueprint: Blueprint, items: np.ndarray, length: int, kept: np.ndarray | None = None) -> np.ndarray:
    """Those of `items` that make the form which misses the minimums by least, and breaks no other rule.

    It has all of `kept`, or is empty if no form can.
    """
    items = _distinct_enough(blueprint, items, length)
    items = items if kept is None else np.union1d(items, kept)
    programme, chosen, shortfall = _form_programme(blueprint, items, length, is_strict=False)
    if kept is not None:
        programme.require(None, 0, chosen[np.isin(items, kept)], low=len(kept))
    worth = np.r_[np.ones(len(chosen)), np.full(len(shortfall), -(length + 1.0))]
    result = programme.maximise(np.r_[chosen, shortfall], worth, gap=0.0, nodes=_NODES)
    return items[:0] if result.x is None else items[result.x[chosen] > 0.5]


def require_a_form(blueprint: Blueprint, length: int) -> None:
    """Refuse a blueprint that no test of up to `length` of the bank's items can meet."""
    if blueprint.is_empty:
        return
    form = some_form(blueprint, length)
    if len(form) and blueprint.may_end(form[None], np.ones((1, len(form)), dtype=bool))[0, -1]:
        return
    items = np.arange(len(blueprint.allowed))
    items = np.r_[_distinct_enough(blueprint, items[blueprint.allowed], length), items[~blueprint.allowed]]
    programme, chosen, _ = _form_programme(blueprint, items, length, is_strict=True)
    programme.require(EXCLUSIONS, 0, chosen[~blueprint.allowed[items]], high=0)
    programme.require("at least one question", 0, chosen, low=1)
    if programme.maximise([], [], gap=1.0, nodes=_NODES).status != INFEASIBLE:
        raise UatsError("The solver found no test that meets the blueprint, and could not rule one out. Relax it.")
    conflict = "; ".join(programme.conflict())
    raise InfeasibleError(
        f"No test from these {len(blueprint.allowed):,} items can meet all of: {conflict}. Relax one."
    )


@lru_cache(maxsize=32)
def required_items(blueprint: Blueprint, length: int) -> np.ndarray:
    """Flags the items that every form has: those included by name, and those for which nothing else will do."""
    needs_all = blueprint.bounds.is_count & (blueprint.bounds.minimum >= blueprint.bounds.weights.sum(0))
    is_required = blueprint.bounds.weights[:, needs_all].sum(1) > 0
    if blueprint.is_nested:
        return is_required
    items = _distinct_enough(blueprint, np.flatnonzero(blueprint.allowed), length)
    programme, chosen, _ = _form_programme(blueprint, items, length, is_strict=True)
    # Each round finds a form with as few of the suspects as can be, and clears those that it does without.
    is_suspect = np.isin(items, some_form(blueprint, length))
    while is_suspect.any():
        shares = programme.maximise(chosen[is_suspect], -1.0, gap=0.0, nodes=_NODES, is_relaxed=True).x
        if shares is None or (shares[chosen[is_suspect]] > 1 - TOLERANCE).all():
            is_required[items[is_suspect]] |= shares is not None
            break
        is_suspect &= shares[chosen] > 1 - TOLERANCE
    return is_required


def require_groups(
    programme: Programme, groups: Groups, chosen: np.ndarray, item: np.ndarray, form: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`chosen` has the variables for putting each `item` in each `form`, which may be a module.

    Returns the variables for a form's use of a group, with the group and the form of each.
    """
    is_grouped = groups.of[item] < len(groups)
    chosen, pairs = chosen[is_grouped], np.c_[groups.of[item], form][is_grouped]
    pairs, use = np.unique(pairs, axis=0, return_inverse=True)
    group, its_form = pairs.T
    used, each = programme.variables(len(group), integer=True), np.arange(len(group))
    most = np.minimum(groups.most[group], np.bincount(use, minlength=len(group)))
    for sizes, limit in ((groups.least[group], {"low": 0.0}), (most, {"high": 0.0})):
        programme.require(
            groups.subject, np.r_[use, each], np.r_[chosen, used], np.r_[np.ones(len(use)), -sizes], **limit
        )
    programme.require(None, np.arange(len(use))[:, None], np.c_[chosen, used[use]], [1, -1], high=0)
    programme.require(None, np.r_[use, each], np.r_[chosen, used], np.r_[np.ones(len(use)), -np.ones(len(each))], low=0)
    return used, group, its_form


def _form_programme(
    blueprint: Blueprint, items: np.ndarray, length: int, *, is_strict: bool
) -> tuple[Programme, np.ndarray, np.ndarray]:
    programme = Programme()
    chosen = programme.variables(len(items), integer=True)
    programme.require(f"at most {length} questions", 0, chosen, high=length)
    totals = [(blueprint.bounds, chosen, items)]
    for groups in blueprint.groupings:
        totals.append((groups.bounds, *require_groups(programme, groups, chosen, items, np.zeros_like(items))[:2]))
    shortfalls = []
    for bounds, variables, members in totals:
        shortfalls.append(programme.variables(len(bounds), 0 if is_strict else np.inf))
        for index, name in enumerate(bounds.names):
            weights = bounds.weights[members, index]
            # In units of the heaviest item, so that a sum's shortfall counts as much as a count's.
            values = np.r_[weights[weights != 0], abs(bounds.weights[:, index]).max(initial=0) or 1]
            counted = np.r_[variables[weights != 0], shortfalls[-1][index]]
            programme.require(name, 0, counted, values, low=bounds.minimum[index], high=bounds.maximum[index])
    pairs = blueprint.enemies_among(items)
    programme.require("no enemy items together", np.arange(len(pairs))[:, None], chosen[pairs], high=1)
    return programme, chosen, np.concatenate(shortfalls)


def _distinct_enough(blueprint: Blueprint, items: np.ndarray, length: int) -> np.ndarray:
    """The items worth considering: `length` free items of one content can stand for all of that content."""
    _, kind = np.unique(blueprint.bounds.weights[items], axis=0, return_inverse=True)
    is_entangled = blueprint.is_entangled[items]
    order = np.lexsort((is_entangled, kind))
    rank = np.arange(len(order)) - np.searchsorted(kind[order], kind[order])
    is_scarce = np.bincount(kind, ~is_entangled)[kind[order]] < length
    is_grouped = np.any([np.zeros(len(items)), *(each.of[items] < len(each) for each in blueprint.groupings)], axis=0)
    return items[np.sort(order[(rank < length) | is_scarce | is_grouped[order]])]
