"""Differential item functioning: is an item harder for one group than for equally able students of another?"""

import numpy as np
import pandas as pd
from scipy import stats

from uats_pipeline.models.matrix import ResponseMatrix

DIF_COLUMNS = ["item_id", "group", "reference_group", "responses", "delta", "delta_se", "q_value", "category"]
_LEAST_RESPONSES = 20
_DELTA_PER_LOG_ODDS = -2.35


def differential_functioning(responses: ResponseMatrix, abilities: np.ndarray, groups: pd.Series) -> pd.DataFrame:
    """Mantel-Haenszel, for each item and each group against the largest, within strata of ability.

    `delta` is on the ETS scale: negative where the item is harder for `group`. `q_value` is the p-value after
    the Benjamini-Hochberg correction. `category` is B from 1 and C from 1.5 in size, where that is below 0.05.
    """
    names = groups.cat.categories
    strata = int(np.clip(len(abilities) // 100, 4, 20))
    stratum = np.searchsorted(np.quantile(abilities, np.linspace(0, 1, strata + 1)[1:-1]), abilities)
    group = groups.reindex(responses.student_ids).cat.codes.to_numpy()[responses.student]
    cell = (responses.item.astype(np.int64) * strata + stratum[responses.student]) * 2 + responses.correct

    def counts(code: int) -> np.ndarray:
        return np.bincount(cell[group == code], minlength=responses.shape[1] * strata * 2).reshape(-1, strata, 2)

    reference = counts(0)
    tables = [
        mantel_haenszel(reference, counts(code)).assign(
            item_id=responses.item_table["item_id"], group=names[code], reference_group=names[0]
        )
        for code in range(1, len(names))
    ]
    if not tables:
        return pd.DataFrame(columns=DIF_COLUMNS)
    table = pd.concat(tables, ignore_index=True).dropna(subset="delta")
    table = table.sort_values("p_value", ignore_index=True)
    table["q_value"] = stats.false_discovery_control(table["p_value"])
    size = table["delta"].abs().where(table["q_value"] < 0.05, 0)
    return table.assign(category=np.select([size >= 1.5, size >= 1], ["C", "B"], "A"))[DIF_COLUMNS]


def mantel_haenszel(reference: np.ndarray, focal: np.ndarray) -> pd.DataFrame:
    """From wrong and right counts, each (items, strata, 2). The error is Robins, Breslow and Greenland's."""
    (b, a), (d, c) = np.moveaxis(reference, 2, 0).astype(float), np.moveaxis(focal, 2, 0).astype(float)
    total = np.maximum(a + b + c + d, 1)
    r, s, p, q = a * d / total, b * c / total, (a + d) / total, (b + c) / total
    big_r, big_s = r.sum(1), s.sum(1)
    with np.errstate(divide="ignore", invalid="ignore"):
        log_odds = np.log(big_r / big_s)
        variance = (
            (p * r).sum(1) / big_r**2 + (p * s + q * r).sum(1) / (big_r * big_s) + (q * s).sum(1) / big_s**2
        ) / 2
        z = log_odds / np.sqrt(variance)
    is_testable = np.isfinite(log_odds) & (np.minimum((a + b).sum(1), (c + d).sum(1)) >= _LEAST_RESPONSES)
    return pd.DataFrame(
        {
            "responses": focal.sum((1, 2)),
            "delta": np.where(is_testable, _DELTA_PER_LOG_ODDS * log_odds, np.nan),
            "delta_se": abs(_DELTA_PER_LOG_ODDS) * np.sqrt(variance),
            "p_value": 2 * stats.norm.sf(np.abs(z)),
        }
    )
