"""Assemble panels: give the weakest module as much information at its target as can be, and then all the others."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from scipy import stats

from uats_pipeline.administration.constraints.blueprint import Blueprint, require_known_values
from uats_pipeline.administration.constraints.programme import InfeasibleError
from uats_pipeline.administration.constraints.settings import ConstraintSettings
from uats_pipeline.errors import UatsError
from uats_pipeline.models.bank import Bank, require_bank
from uats_pipeline.models.overall import overall_curves
from uats_pipeline.mst.cuts import cut_table
from uats_pipeline.mst.design import Design, MstSettings
from uats_pipeline.mst.formulation import Specification
from uats_pipeline.mst.panels import Panels
from uats_pipeline.mst.raw_scores import raw_score_table
from uats_pipeline.mst.solving import solve

_FORM_TARGETS = (-1.3, 0.0, 1.3)
_AROUND_A_CUT = (-0.3, 0.0, 0.3)


def assemble(
    bank: Bank,
    design: str = "1-3-3",
    *,
    test_length: int = 20,
    settings: MstSettings = MstSettings(),
    constraints: ConstraintSettings = ConstraintSettings(),
    candidates: Sequence[str] | None = None,
    seconds: ArrayLike | None = None,
    cut: float | None = None,
) -> Panels:
    """Assemble the panels of a multistage design, or parallel fixed forms, by integer programming.

    An item that abler students get wrong more often is never used.

    Args:
        design: The modules in each stage, with any module length after an `x`: ``1-3-3``, ``1-2-2x5``. A design of one
            module, such as ``1x20``, is a fixed form, and `settings.panels` is then the number of parallel forms.
        constraints: The blueprint, which holds on every route and in every form.
        candidates: The ids of the items that may be used; by default, all.
        seconds: The expected time of each item of the bank, for `settings.max_module_time_s`.
        cut: The ability of a pass mark, at which fixed forms should tell the most. Without it or
            `settings.target_information`, they measure the whole population.

    Raises:
        InfeasibleError: Naming the constraints that conflict.

    Example:
        >>> forms = assemble(bank, "1x20", settings=MstSettings(panels=3, max_overlap=2))
        >>> forms.modules, forms.scores
    """
    bank = require_bank(bank, "assemble")
    for each in (constraints, settings.module_constraints):
        require_known_values(bank.items, each)
    return assemble_panels(bank, design, test_length, settings, constraints, candidates, seconds, cut)


def assemble_panels(
    bank: Bank,
    design: str,
    test_length: int,
    settings: MstSettings,
    constraints: ConstraintSettings,
    candidates: Sequence[str] | None,
    seconds: ArrayLike | None,
    cut: float | None,
) -> Panels:
    """As `assemble`, for a bank that may have lost some of the items that the constraints name."""
    ids, route = bank.parameters["item_id"], Blueprint.of(bank.items, constraints)
    is_usable = (bank.parameters["discrimination"] > 0) & (True if candidates is None else ids.isin(candidates))
    if not (is_usable := is_usable.to_numpy() & route.allowed).any():
        raise InfeasibleError(f"The design {design} cannot be assembled: no candidate item has a positive slope.")
    design = design.lower().replace(" ", "")
    shape = Design.parse(design, test_length, is_usable.sum() * settings.max_item_uses // settings.panels)
    layout = np.array(
        [
            (panel, stage, module)
            for panel in range(settings.panels)
            for stage, width in enumerate(shape.widths)
            for module in range(width)
        ]
    )
    first = (cut or 0.0) * shape.is_form
    targets = np.array([_targets(shape.widths[stage])[module] if stage else first for _, stage, module in layout])
    information = _information(bank, targets)
    wanted = _shares_of_a_curve(bank, is_usable, shape, settings, cut) if shape.is_form else information[None]
    per_module = Blueprint.of(bank.items, settings.module_constraints).bounds
    spec = Specification(
        shape, settings, layout, wanted, np.flatnonzero(is_usable), route, per_module, _limited(seconds, settings)
    )
    module, item, solver = solve(spec, design)
    order = route.in_order(item)
    order = order[np.argsort(module[order], kind="stable")]
    module, item = module[order], item[order]
    modules = pd.DataFrame(layout[module] + 1, columns=["panel", "stage", "module"]).assign(
        item_id=ids.array.take(item), target=targets[module], information=information[module, item]
    )
    scores = raw_score_table(bank, modules) if shape.is_form else None
    return Panels(modules, cut_table(bank, modules, item), settings.routing, solver, scores)


def _targets(width: int) -> np.ndarray:
    """The mean ability in each of `width` equal shares of the population."""
    return (-np.diff(stats.norm.pdf(stats.norm.ppf(np.linspace(0, 1, width + 1)))) * width).round(6) + 0.0


def _information(bank: Bank, abilities: ArrayLike) -> np.ndarray:
    points = torch.tensor(np.asarray(abilities), dtype=torch.float32)
    return overall_curves(bank.response_model(), points, torch.arange(len(bank)))[1].double().numpy()


def _shares_of_a_curve(
    bank: Bank, is_usable: np.ndarray, shape: Design, settings: MstSettings, cut: float | None
) -> np.ndarray:
    """As `Specification.information`. With no curve given, every form gets the shape of that of the best items."""
    if curve := settings.target_information:
        information, wanted = _information(bank, list(curve)), np.array(list(curve.values()))
    else:
        information = _information(bank, _FORM_TARGETS if cut is None else np.add(cut, _AROUND_A_CUT))
        relative = information / information[:, is_usable].mean(1, keepdims=True)
        best = np.argsort(-relative.sum(0) * is_usable, kind="stable")[: settings.panels * shape.module_length]
        wanted = information[:, best].mean(1) * shape.module_length
    return (information / wanted[:, None])[:, None].repeat(settings.panels, axis=1)


def _limited(seconds: ArrayLike | None, settings: MstSettings) -> np.ndarray | None:
    if settings.max_module_time_s is None:
        return None
    if seconds is None or not np.isfinite(known := np.asarray(seconds, dtype=float)).any():
        raise UatsError("max_module_time_s needs response times, and there are none. Add them, or drop the limit.")
    return np.where(np.isfinite(known), known, np.nanmedian(known))
