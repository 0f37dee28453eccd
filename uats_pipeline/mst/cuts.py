"""Where to route: at the abilities where adjacent modules' information curves cross, and the scores expected there."""

from itertools import pairwise, product

import numpy as np
import pandas as pd
import torch

from uats_pipeline.models.interface import ResponseModel
from uats_pipeline.models.overall import overall_curves

ABILITIES = np.linspace(-4, 4, 161)
_COLUMNS = ["panel", "stage", "route", "module", "ability_from", "score_from"]


def module_curves(model: ResponseModel, modules: pd.DataFrame, items: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each module's expected score and its information, with a column for each of `ABILITIES`."""
    abilities = torch.as_tensor(ABILITIES, dtype=torch.float32, device=model.device)
    keys = [modules[name].to_numpy() for name in ("panel", "stage", "module")]
    score, information = (
        pd.DataFrame(curves.T.double().cpu().numpy()).groupby(keys).sum()
        for curves in overall_curves(model, abilities, torch.tensor(items, device=model.device))
    )
    return score, information


def cut_table(model: ResponseModel, modules: pd.DataFrame, items: np.ndarray) -> pd.DataFrame:
    """As `Panels.cuts`. `items` is the bank index of each row of `modules`."""
    score, information = module_curves(model, modules, items)
    expected = dict(zip(score.index, score.to_numpy(), strict=True))
    targets, widths = (
        modules.groupby(["panel", "stage", "module"])["target"].first(),
        modules.groupby("stage")["module"].max(),
    )
    rows = []
    for panel, stage in product(modules["panel"].unique(), widths.index[1:]):
        curves = zip(targets.loc[panel, stage], information.loc[panel, stage].to_numpy(), strict=True)
        cuts = [_crossing(*easier, *harder) for easier, harder in pairwise(curves)]
        for route in product(*(range(1, width + 1) for width in widths.iloc[: stage - 1])):
            so_far = sum(expected[panel, number, module] for number, module in enumerate(route, 1))
            starts = zip([-np.inf, *cuts], [0, *np.ceil(np.interp(cuts, ABILITIES, so_far)).astype(int)], strict=True)
            rows += [
                (panel, stage, "-".join(map(str, route)), module, *start) for module, start in enumerate(starts, 1)
            ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _crossing(low: float, easier: np.ndarray, high: float, harder: np.ndarray) -> float:
    """The crossing nearest the middle of the two targets, or that middle if they do not cross between them."""
    lead, middle = harder - easier, (low + high) / 2
    (before,) = np.nonzero((lead[:-1] < 0) & (lead[1:] >= 0))
    crossings = ABILITIES[before] + (ABILITIES[1] - ABILITIES[0]) * lead[before] / (lead[before] - lead[before + 1])
    return round(
        min(crossings[(crossings > low) & (crossings < high)], key=lambda cut: abs(cut - middle), default=middle), 3
    )
