"""What items share beyond one ability: pairs that depend on each other, and further dimensions."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy import stats

from uats_pipeline.models.interface import ResponseModel, simulated_credit
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.review.groups import LEAST_FOR_MODEL
from uats_pipeline.review.residuals import Residuals
from uats_pipeline.scoring.full_record import full_record_abilities

_MOST_ITEMS, _MOST_CELLS, _MOST_RESPONSES, _MOST_PAIRS = 1000, 4_000_000, 500_000, 20_000
_LEAST_EXCESS = 0.2
_REPLICATES, _CONTRASTS = 3, 7
# A few replicates understate how large chance can make an eigenvalue.
_MARGIN = 1.15


@dataclass(frozen=True)
class Dependence:
    """Among the most answered items, and in a large log for a sample of students.

    Attributes:
        item_pairs: One row per pair that enough `students` met, with Yen's (1984) `q3`, the highest first.
        dimensions: One row per `contrast`: an `eigenvalue` of the standardized residuals, and the largest that
            answers `simulated` from one ability gave.
    """

    item_pairs: pd.DataFrame
    dimensions: pd.DataFrame

    @classmethod
    def of(cls, model: ResponseModel, responses: ResponseMatrix) -> "Dependence":
        counts = responses.item_outcomes.sum(1)
        items = np.sort(np.argsort(-counts, kind="stable")[: min((counts >= LEAST_FOR_MODEL).sum(), _MOST_ITEMS)])
        most = min(_MOST_CELLS // max(len(items), 1), responses.shape[0] * _MOST_RESPONSES // len(responses.item))
        sample = responses.sample(max(most, LEAST_FOR_MODEL), 0)
        abilities, errors = full_record_abilities(model, sample)
        found = Residuals.of(model, sample, abilities)
        pairs = _pairs(
            _table(sample, items, found.residual), _table(sample, items, 1.0), sample.item_table["item_id"][items]
        )

        rng, observed, simulated = np.random.default_rng(0), _eigenvalues(found, items), []
        for _ in range(_REPLICATES if len(observed) else 0):
            truth, luck = rng.normal(abilities, errors, len(errors))[sample.student], rng.random(len(sample.item))
            ability, item, draw = (torch.from_numpy(each)[:, None] for each in (truth, sample.item, luck))
            again = replace(sample, credit=simulated_credit(model, ability.float(), item.long(), draw)[:, 0].numpy())
            simulated.append(_eigenvalues(Residuals.of(model, again, full_record_abilities(model, again)[0]), items)[0])
        contrasts = {"contrast": np.arange(len(observed)) + 1, "eigenvalue": observed}
        return cls(pairs, pd.DataFrame(contrasts).assign(simulated=max(simulated, default=np.nan)))

    @property
    def count(self) -> float:
        """How many dimensions stand out from noise (parallel analysis). NaN if the log is too small to say."""
        stands_out = self.dimensions["eigenvalue"] > _MARGIN * self.dimensions["simulated"]
        return 1.0 + stands_out.sum() if len(stands_out) else np.nan


def _table(responses: ResponseMatrix, items: np.ndarray, values: np.ndarray | float) -> np.ndarray:
    """Students x `items`, with 0 where there is no response."""
    column = np.full(responses.shape[1], len(items))
    column[items] = np.arange(len(items))
    table = np.zeros((responses.shape[0], len(items) + 1), np.float32)
    table[responses.student, column[responses.item]] = values
    return table[:, :-1]


def _pairs(residual: np.ndarray, present: np.ndarray, item_ids: pd.Series) -> pd.DataFrame:
    together = present.T @ present
    mean, mean_square, product = (
        left.T @ right / together.clip(min=1)
        for left, right in ((residual, present), (residual**2, present), (residual, residual))
    )
    variance = (mean_square - mean**2).clip(min=1e-12)
    first, second = np.nonzero(np.triu(together >= LEAST_FOR_MODEL, 1))
    q3 = pd.Series(((product - mean * mean.T) / np.sqrt(variance * variance.T))[first, second], dtype=float)
    # Estimating ability from the same answers makes Q3 slightly negative, so each is judged against the mean.
    students, excess = together[first, second].astype(int), q3 - q3.mean()
    is_dependent = (excess > _LEAST_EXCESS) & (stats.norm.sf(excess * np.sqrt(students)) < 0.05 / max(len(q3), 1))
    ids = {"item_id": item_ids.array.take(first), "other_item_id": item_ids.array.take(second)}
    table = pd.DataFrame(ids | {"students": students, "q3": q3, "dependent": is_dependent})
    return table.sort_values(["dependent", "q3"], ascending=False, ignore_index=True).head(_MOST_PAIRS)


def _eigenvalues(residuals: Residuals, items: np.ndarray) -> np.ndarray:
    if len(items) < 5:
        return np.zeros(0)
    table = _table(residuals.responses, items, residuals.residual / np.sqrt(residuals.variance))
    table /= np.linalg.norm(table, axis=0).clip(min=1e-9)
    return np.linalg.eigvalsh((table.T @ table).astype(float))[::-1][:_CONTRASTS]
