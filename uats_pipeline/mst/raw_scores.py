"""The ability that each raw score on a fixed form stands for (Lord and Wingersky, 1984; Thissen et al., 1995)."""

import numpy as np
import pandas as pd
import torch

from uats_pipeline.models.bank import Bank

_NODES, _DRAWS = 241, 8192
_TENTHS = 10


def raw_score_table(bank: Bank, modules: pd.DataFrame) -> pd.DataFrame:
    """As `Panels.scores`, but for the scaled score."""
    index = pd.Index(bank.parameters["item_id"])
    tables = [
        _of_form(bank, index.get_indexer(rows["item_id"])).assign(form=form) for form, rows in modules.groupby("panel")
    ]
    return pd.concat(tables, ignore_index=True)[["form", "raw_score", "ability", "standard_error"]]


def _of_form(bank: Bank, items: np.ndarray) -> pd.DataFrame:
    model = bank.response_model(dtype=torch.float64)
    points, weights = _population(model.prior(1).mean.shape[1])
    curves = model.mark_curves(points, torch.tensor(items)[None])
    chances, worth = curves.chances.numpy(), bank.marks_worth[items]
    marks = curves.shares[:, 0].numpy() * worth
    # A category that merges rare marks counts as the whole mark nearest its mean.
    parts = _TENTHS if ((worth % 1 > 0) | ((worth <= 1) & bank.has_partial_credit[items])).any() else 1
    marks = np.rint(marks * parts).astype(int)
    joint = np.zeros((marks.max(0).sum() + 1, len(weights)))
    joint[0] = weights
    for item in range(len(items)):
        joint = np.sum(
            [np.roll(joint, mark, 0) * chance for mark, chance in zip(marks[:, item], chances[..., item], strict=True)],
            axis=0,
        )
    totals, raw, overall = joint.sum(1), np.arange(len(joint)), points[:, 0].numpy()
    is_reached = totals > 0
    mean, square = (
        np.interp(raw, raw[is_reached], (joint @ each)[is_reached] / totals[is_reached])
        for each in (overall, overall**2)
    )
    error = np.sqrt((square - mean**2).clip(0))
    return pd.DataFrame({"raw_score": raw / parts if parts > 1 else raw, "ability": mean, "standard_error": error})


def _population(dimensions: int) -> tuple[torch.Tensor, np.ndarray]:
    """The overall ability is spread evenly and weighted, so that extreme scores have points too."""
    count = _NODES if dimensions == 1 else _DRAWS
    draws = torch.quasirandom.SobolEngine(dimensions, scramble=True, seed=0).draw(count, dtype=torch.float64)
    points = torch.special.ndtri(draws.clamp(1e-6, 1 - 1e-6))
    points[:, 0] = torch.linspace(-6, 6, count) if dimensions == 1 else 12 * draws[:, 0] - 6
    return points, (-points[:, 0].square() / 2).exp().numpy()
