"""Where to route: at the abilities where adjacent modules' information curves cross, and the scores expected there."""

from itertools import pairwise, product

import numpy as np
import pandas as pd
import torch

from uats_pipeline.models.bank import Bank
from uats_pipeline.models.overall import overall_curves

ABILITIES = np.linspace(-4, 4, 161)
_COLUMNS = ["panel", "stage", "route", "module", "ability_from", "score_from"]


def module_curves(bank: Bank, modules: pd.DataFrame, items: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each module's expected score and its information, with a column for each of `ABILITIES`."""
    abilities = torch.as_tensor(ABILITIES, dtype=torch.float32)
    credit, of_items = overall_curves(bank.response_model(), abilities, torch.tensor(items))
    keys = [modules[name].to_numpy() for name in ("panel", "stage", "module")]
    score, information = (
        pd.DataFrame(curves.T.double().numpy()).groupby(keys).sum()
        for curves in (credit * torch.tensor(bank.marks_worth[items]), of_items)
    )
    return score, information


def cut_table(bank: Bank, modules: pd.DataFrame, items: np.ndarray) -> pd.DataFrame:
    """As `Panels.cuts`. `items` is the bank index of each row of `modules`."""
    score, information = module_curves(bank, modules, items)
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
            starts = zip([-np.inf, *cuts], [0, *_raw_cuts(np.interp(cuts, ABILITIES, so_far), bank)], strict=True)
            rows += [
                (panel, stage, "-".join(map(str, route)), module, *start) for module, start in enumerate(starts, 1)
            ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _raw_cuts(expected: np.ndarray, bank: Bank) -> np.ndarray:
    """Whole marks, unless some items are marked in fractions of one."""
    has_fractions = (bank.has_partial_credit & (bank.marks_worth <= 1)).any()
    return expected.round(2) if has_fractions else np.ceil(expected).astype(int)


def _crossing(low: float, easier: np.ndarray, high: float, harder: np.ndarray) -> float:
    """The crossing nearest the middle of the two targets, or that middle if they do not cross between them."""
    lead, middle = harder - easier, (low + high) / 2
    (before,) = np.nonzero((lead[:-1] < 0) & (lead[1:] >= 0))
    crossings = ABILITIES[before] + (ABILITIES[1] - ABILITIES[0]) * lead[before] / (lead[before] - lead[before + 1])
    return round(
        min(crossings[(crossings > low) & (crossings < high)], key=lambda cut: abs(cut - middle), default=middle), 3
    )
