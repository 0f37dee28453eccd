"""Assemble panels: give the weakest module as much information at its target as can be, and then all the others."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from scipy import stats

from uats_pipeline.administration.constraints.blueprint import Blueprint
from uats_pipeline.administration.constraints.programme import INFEASIBLE, InfeasibleError
from uats_pipeline.administration.constraints.settings import ConstraintSettings
from uats_pipeline.errors import UatsError
from uats_pipeline.models.bank import Bank, require_bank
from uats_pipeline.models.overall import overall_curves
from uats_pipeline.mst.cuts import cut_table
from uats_pipeline.mst.design import Design, MstSettings
from uats_pipeline.mst.formulation import Formulation, Specification
from uats_pipeline.mst.panels import Panels


def assemble(
    bank: Bank,
    design: str = "1-3-3",
    *,
    test_length: int = 20,
    settings: MstSettings = MstSettings(),
    constraints: ConstraintSettings = ConstraintSettings(),
    candidates: Sequence[str] | None = None,
    seconds: ArrayLike | None = None,
) -> Panels:
    """Panels of one design. An item that abler students get wrong more often is never used.

    Args:
        constraints: Their content bounds and enemies hold on every route.
        candidates: The ids of the items that may be used; by default, all.
        seconds: The expected time of each item of the bank, for `settings.max_module_time_s`.

    Raises:
        InfeasibleError: Naming the constraints that conflict.
    """
    bank = require_bank(bank, "assemble")
    ids, model = bank.parameters["item_id"], bank.response_model()
    is_usable = (bank.parameters["discrimination"] > 0) & (True if candidates is None else ids.isin(candidates))
    if not is_usable.any():
        raise InfeasibleError(f"The design {design} cannot be assembled: no candidate item has a positive slope.")
    shape = Design.parse(design, test_length, is_usable.sum() * settings.max_item_uses // settings.panels)
    layout = np.array(
        [
            (panel, stage, module)
            for panel in range(settings.panels)
            for stage, width in enumerate(shape.widths)
            for module in range(width)
        ]
    )
    targets = np.array([_targets(shape.widths[stage])[module] if stage else 0.0 for _, stage, module in layout])
    information = overall_curves(model, torch.from_numpy(targets).float(), torch.arange(len(bank)))[1].double().numpy()
    route = Blueprint.of(bank.items, constraints.content, enemies=constraints.enemies)
    per_module = Blueprint.of(bank.items, settings.module_content, enemies=False)
    spec = Specification(
        shape, settings, layout, information, np.flatnonzero(is_usable), route, per_module, _limited(seconds, settings)
    )
    module, item, solver = _solve(spec, design)
    modules = pd.DataFrame(layout[module] + 1, columns=["panel", "stage", "module"]).assign(
        item_id=ids.array.take(item), target=targets[module], information=information[module, item]
    )
    return Panels(modules, cut_table(bank, modules, item), settings.routing, solver)


def _targets(width: int) -> np.ndarray:
    """The mean ability in each of `width` equal shares of the population."""
    return (-np.diff(stats.norm.pdf(stats.norm.ppf(np.linspace(0, 1, width + 1)))) * width).round(6) + 0.0


def _limited(seconds: ArrayLike | None, settings: MstSettings) -> np.ndarray | None:
    if settings.max_module_time_s is None:
        return None
    if seconds is None or not np.isfinite(known := np.asarray(seconds, dtype=float)).any():
        raise UatsError("max_module_time_s needs response times, and there are none. Add them, or drop the limit.")
    return np.where(np.isfinite(known), known, np.nanmedian(known))


def _solve(spec: Specification, name: str) -> tuple[np.ndarray, np.ndarray, dict[str, float | str]]:
    """Each chosen pair's module and item, and what the solver says of them."""
    form, limits = Formulation(spec), {"gap": spec.settings.gap, "nodes": spec.settings.max_nodes}
    first = form.programme.maximise(form.least, 1.0, **limits)  # type: ignore[arg-type]
    if first.status == INFEASIBLE:
        raise InfeasibleError(
            f"The design {name} cannot be assembled from {len(spec.candidates):,} items. These conflict: "
            f"{'; '.join(form.programme.conflict())}. Relax one, or add items."
        )
    if first.x is None:
        raise UatsError(f"No panel of {name} was found in {spec.settings.max_nodes:,} nodes. Raise mst.max_nodes.")

    def weakest(is_chosen: np.ndarray) -> float:
        return float(np.bincount(form.module, form.information * is_chosen).min())

    is_chosen = first.x[form.chosen] > 0.5
    # Left alone, the modules that are not the bottleneck would be no better than it.
    form.programme.require(None, 0, form.least, low=weakest(is_chosen) - 1e-7)
    second = form.programme.maximise(form.chosen, form.information, **limits)  # type: ignore[arg-type]
    if second.x is not None and -second.fun > form.information @ is_chosen:
        is_chosen = second.x[form.chosen] > 0.5
    gap = max(-first.mip_dual_bound / max(weakest(is_chosen), 1e-12) - 1, 0.0)
    status = "node limit" if first.status else "optimal" if gap < 1e-6 else "within the gap"
    solver: dict[str, float | str] = {"status": status, "gap": gap, "least_information": weakest(is_chosen)}
    return form.module[is_chosen], form.item[is_chosen], solver
