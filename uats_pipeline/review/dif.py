"""Differential item functioning: is an item harder for one group than for equally able students of another?"""

import numpy as np
import pandas as pd
from scipy import stats

from uats_pipeline.ingest.log import max_scores
from uats_pipeline.models.marks.categories import Categories
from uats_pipeline.models.matrix import ResponseMatrix

DIF_COLUMNS = [
    *("item_id", "group", "reference_group", "responses"),
    *("delta", "delta_se", "chi_square", "p_value", "q_value", "category"),
]
SIGNIFICANCE = 0.05
_LEAST_RESPONSES = 20
_DELTA_PER_LOG_ODDS = -2.35
# Of the cells of students by items. In a log this full, the total score means the same for everyone.
_COMPLETE = 0.95


def differential_functioning(responses: ResponseMatrix, abilities: np.ndarray, groups: pd.Series) -> pd.DataFrame:
    """For each item and each group against the largest. One row per pair that can be tested.

    Students are matched on their total score in a complete log, and otherwise on ability. `q_value` is the p-value
    after the Benjamini-Hochberg correction. `mantel_haenszel` describes the other columns.
    """
    names, stratum = groups.cat.categories, _strata(responses, abilities)
    strata, group = stratum.max() + 1, groups.reindex(responses.student_ids).cat.codes.to_numpy()[responses.student]
    categories = Categories.of(responses)
    category = categories.of_responses(responses) if categories else responses.correct
    size = int(category.max(initial=1)) + 1
    cell = (responses.item.astype(np.int64) * strata + stratum[responses.student]) * size + category

    def counts(code: int) -> np.ndarray:
        return np.bincount(cell[group == code], minlength=responses.shape[1] * strata * size).reshape(-1, strata, size)

    def compared(focal: np.ndarray) -> pd.DataFrame:
        table = mantel_haenszel(reference[..., :2], focal[..., :2])
        if categories:
            rows = np.flatnonzero(categories.steps > 1)
            table.iloc[rows] = mantel(reference[rows], focal[rows], categories.shares.numpy()[rows, :size])
        return table

    reference = counts(0)
    tables = [
        compared(counts(code)).assign(
            item_id=responses.item_table["item_id"], group=names[code], reference_group=names[0]
        )
        for code in range(1, len(names))
    ]
    if not tables:
        return pd.DataFrame(columns=DIF_COLUMNS)
    table = pd.concat(tables, ignore_index=True).dropna(subset="delta").sort_values("p_value", ignore_index=True)
    return table.assign(q_value=stats.false_discovery_control(table["p_value"]))[DIF_COLUMNS]


def mantel_haenszel(reference: np.ndarray, focal: np.ndarray) -> pd.DataFrame:
    """From wrong and right counts, each (items, strata, 2).

    `delta` is on the ETS scale: negative where the item is harder for the focal group, and NaN where it cannot be
    tested. `chi_square` has the continuity correction. `category` is ETS's: C if delta is at least 1.5 in size and
    significantly above 1, A if it is under 1 or not significantly above 0, and otherwise B.
    """
    cells = np.concatenate([np.moveaxis(reference, 2, 0), np.moveaxis(focal, 2, 0)]).astype(float)
    b, a, d, c = cells
    total = np.maximum(cells.sum(0), 1)
    margins = (a + b) * (c + d) * (a + c) * (b + d)
    excess = np.abs((a - (a + b) * (a + c) / total).sum(1))
    is_testable = margins.any(1) & (np.minimum((a + b).sum(1), (c + d).sum(1)) >= _LEAST_RESPONSES)
    # Where one group never gets it right, or never wrong, the odds ratio is infinite. Half an answer of each kind,
    # shared among the strata, makes it finite.
    is_infinite = ~((a * d).any(1) & (b * c).any(1))
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = (margins / (total**2 * np.maximum(total - 1, 1))).sum(1)
        chi_square = (excess - 0.5 * (excess >= 0.5)) ** 2 / variance
        log_odds, error = _common_log_odds(cells + 0.5 * is_infinite[:, None] * margins / margins.sum(1, keepdims=True))
    return _classified(np.where(is_testable, log_odds, np.nan), error, chi_square, focal)


def mantel(reference: np.ndarray, focal: np.ndarray, shares: np.ndarray) -> pd.DataFrame:
    """As `mantel_haenszel`, from the counts in each category (items, strata, C), whose credit is `shares` (items, C).

    The test is Mantel's (1963), of the mean mark. Delta is from Liu and Agresti's (1996) cumulative odds ratio.
    """
    first, second, both, credit = reference.sum(2), focal.sum(2), reference + focal, shares[:, None]
    total = np.maximum(first + second, 1)
    centred = credit - ((both * credit).sum(2) / total)[..., None]
    variance = (first * second / (total * np.maximum(total - 1, 1)) * (both * centred**2).sum(2)).sum(1)
    is_testable = (variance > 1e-9) & (np.minimum(first.sum(1), second.sum(1)) >= _LEAST_RESPONSES)
    # How many categories a student of the reference group (rows) is above one of the other (columns).
    above = np.subtract.outer(*[np.arange(shares.shape[1])] * 2).clip(min=0)
    ahead, behind = ((((reference @ each) * focal).sum(2) / total).sum(1) for each in (above, above.T))
    is_infinite = np.minimum(ahead, behind) == 0
    ahead, behind = ahead + 0.5 * is_infinite, behind + 0.5 * is_infinite
    # The delta method: each student's influence on the log of the ratio, about their own stratum's mean.
    pair, spread = above / ahead[:, None, None] - above.T / behind[:, None, None], np.zeros(len(shares))
    for own, influence in ((reference, focal @ pair.swapaxes(1, 2)), (focal, reference @ pair)):
        influence = influence - ((own * influence).sum(2) / total)[..., None]
        spread += (own * (influence / total[..., None]) ** 2).sum((1, 2))
    chi_square = (reference * centred).sum((1, 2)) ** 2 / np.maximum(variance, 1e-9)
    return _classified(np.where(is_testable, np.log(ahead / behind), np.nan), np.sqrt(spread), chi_square, focal)


def _classified(log_odds: np.ndarray, error: np.ndarray, chi_square: np.ndarray, focal: np.ndarray) -> pd.DataFrame:
    delta, delta_se = _DELTA_PER_LOG_ODDS * log_odds, abs(_DELTA_PER_LOG_ODDS) * error
    p_value, size = stats.chi2.sf(chi_square, 1), np.abs(delta)
    is_moderate = (size >= 1) & (p_value < SIGNIFICANCE)
    is_large = is_moderate & (size >= 1.5) & (size - 1 > stats.norm.isf(SIGNIFICANCE) * delta_se)
    columns = {"responses": focal.sum((1, 2)), "delta": delta, "delta_se": delta_se, "chi_square": chi_square}
    return pd.DataFrame(columns | {"p_value": p_value, "category": np.select([is_large, is_moderate], ["C", "B"], "A")})


def _common_log_odds(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With Robins, Breslow and Greenland's standard error."""
    b, a, d, c = cells
    total = np.maximum(cells.sum(0), 1)
    r, s, p, q = a * d / total, b * c / total, (a + d) / total, (b + c) / total
    big_r, big_s = r.sum(1), s.sum(1)
    variance = (p * r).sum(1) / big_r**2 + (p * s + q * r).sum(1) / (big_r * big_s) + (q * s).sum(1) / big_s**2
    return np.log(big_r / big_s), np.sqrt(variance / 2)


def _strata(responses: ResponseMatrix, abilities: np.ndarray) -> np.ndarray:
    students = responses.shape[0]
    if len(responses.item) >= _COMPLETE * students * responses.is_answered.sum():
        worth = max_scores(responses.item_table)[responses.item] if responses.has_partial_credit.any() else 1
        return np.unique(np.rint(np.bincount(responses.student, responses.credit * worth)), return_inverse=True)[1]
    strata = int(np.clip(students // 100, 4, 20))
    return np.searchsorted(np.quantile(abilities, np.linspace(0, 1, strata + 1)[1:-1]), abilities)
