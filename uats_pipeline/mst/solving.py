"""Solve the assembly programme: all at once where that is quick, and otherwise one module at a time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uats_pipeline.administration.constraints.programme import INFEASIBLE, InfeasibleError
from uats_pipeline.mst.formulation import Formulation, Specification

_LAST_RESORT_GAP = 0.05


class Solution(NamedTuple):
    """Each chosen pair's module and item, and what the solver says of them."""

    module: np.ndarray
    item: np.ndarray
    solver: dict[str, float | str]


def solve(spec: Specification, name: str) -> Solution:
    """Under a blueprint whose bounds cross, the solver can search for many minutes before it finds any whole panel."""
    form = Formulation(spec)
    if spec.route.is_nested or spec.design.is_form:
        return _solution(form, spec, *_weakest_first(form, spec, name))
    relaxed = form.programme.maximise(form.least, 1.0, gap=0.0, nodes=1, is_relaxed=True)
    if relaxed.status == INFEASIBLE:
        raise _conflict(form, spec, name)
    if held := _module_by_module(spec):
        is_chosen = np.array([item in held[module] for module, item in zip(form.module, form.item, strict=True)])
        if is_chosen.sum() == len(held) * spec.design.module_length:
            return _solution(form, spec, is_chosen, -relaxed.fun, "module by module")
    gap = max(spec.settings.gap, _LAST_RESORT_GAP)
    result = form.programme.maximise(form.chosen, form.information[0], gap=gap, nodes=spec.settings.max_nodes)
    if result.x is None:
        raise _conflict(form, spec, name) if result.status == INFEASIBLE else _not_found(spec, name)
    return _solution(form, spec, result.x[form.chosen] > 0.5, -relaxed.fun, "most information in all")


def _weakest_first(form: Formulation, spec: Specification, name: str) -> tuple[np.ndarray, float, str]:
    gap, nodes = spec.settings.gap, spec.settings.max_nodes
    first = form.programme.maximise(form.least, 1.0, gap=gap, nodes=nodes)
    if first.x is None:
        raise _conflict(form, spec, name) if first.status == INFEASIBLE else _not_found(spec, name)
    is_chosen, information = first.x[form.chosen] > 0.5, form.information[0]
    if not spec.design.is_form:
        # Left alone, the modules that are not the bottleneck would be no better than it.
        form.programme.require(None, 0, form.least, low=form.weakest(is_chosen) - 1e-7)
        second = form.programme.maximise(form.chosen, information, gap=gap, nodes=nodes)
        if second.x is not None and -second.fun > information @ is_chosen:
            is_chosen = second.x[form.chosen] > 0.5
    return is_chosen, -first.mip_dual_bound, "node limit" if first.status else "within the gap"


def _module_by_module(spec: Specification) -> dict[int, np.ndarray]:
    """Each panel's middle route, and then each other module to fit those before it. Empty if one does not fit.

    Then each stage's modules are chosen again together, since the middle one has had the pick of the items.
    """
    panel, stage, number = spec.layout.T
    is_middle, held = number == np.array(spec.design.widths)[stage] // 2, dict[int, np.ndarray]()
    routes = [np.flatnonzero(is_middle & (panel == each)) for each in range(spec.settings.panels)]
    for added in [*routes, *np.flatnonzero(~is_middle)[:, None]]:
        if not (found := _added_to(held, added, spec, spec.settings.gap)):
            return {}
        held |= found
    for added in (
        np.flatnonzero((spec.layout[:, :2] == each).all(1)) for each in np.unique(spec.layout[~is_middle, :2], axis=0)
    ):
        others = {row: items for row, items in held.items() if row not in added}
        held |= _added_to(others, added, spec, max(spec.settings.gap, _LAST_RESORT_GAP))
    return held


def _added_to(held: dict[int, np.ndarray], added: np.ndarray, spec: Specification, gap: float) -> dict[int, np.ndarray]:
    rows = np.sort([*held, *added])
    kept = {place: held[row] for place, row in enumerate(rows) if row in held}
    form = Formulation(replace(spec, layout=spec.layout[rows], information=spec.information[:, rows], held=kept))
    worth = form.information[0] * np.isin(rows[form.module], added)
    result = form.programme.maximise(form.chosen, worth, gap=gap, nodes=spec.settings.max_nodes)
    if result.x is None:
        return {}
    return {row: form.item[(result.x[form.chosen] > 0.5) & (rows[form.module] == row)] for row in added}


def _solution(form: Formulation, spec: Specification, is_chosen: np.ndarray, bound: float, status: str) -> Solution:
    weakest = form.weakest(is_chosen)
    gap = max(bound / max(weakest, 1e-12) - 1, 0.0)
    solver: dict[str, float | str] = {"status": "optimal" if gap < 1e-6 else status, "gap": gap}
    if spec.matches_a_curve:
        solver["largest_miss"] = 1 - weakest
    elif not spec.design.is_form:
        solver["least_information"] = weakest
    return Solution(form.module[is_chosen], form.item[is_chosen], solver)


def _conflict(form: Formulation, spec: Specification, name: str) -> InfeasibleError:
    return InfeasibleError(
        f"The design {name} cannot be assembled from {len(spec.candidates):,} items. These conflict: "
        f"{'; '.join(form.programme.conflict())}. Relax one, or add items."
    )


def _not_found(spec: Specification, name: str) -> InfeasibleError:
    return InfeasibleError(
        f"The solver found no panel of {name} within its limits, and could not rule one out. Raise mst.max_nodes "
        f"from {spec.settings.max_nodes:,}, or relax the blueprint."
    )
