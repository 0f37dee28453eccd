"""Classical statistics, which need no response model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from uats_pipeline.ingest.log import max_scores
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.scoring.omissions import is_fixed_form


@dataclass(frozen=True)
class Form:
    """A log as marks. Totals can be compared only if it `is_fixed`: everyone was shown every item."""

    responses: ResponseMatrix
    worth: np.ndarray
    is_fixed: bool

    @classmethod
    def of(cls, responses: ResponseMatrix, bank: Bank) -> "Form":
        return cls(responses, max_scores(bank.items), is_fixed_form(responses))

    @cached_property
    def marks(self) -> np.ndarray:
        """For each response."""
        return (self.responses.credit * self.worth[self.responses.item]).round(5)

    @cached_property
    def totals(self) -> np.ndarray:
        """An omission earns no marks."""
        return np.bincount(self.responses.student, self.marks)

    @property
    def rest(self) -> np.ndarray:
        """For each response: the student's marks on the other items."""
        return self.totals[self.responses.student] - self.marks

    def item_statistics(self, rest: np.ndarray, seconds: pd.Series | None) -> pd.DataFrame:
        """`rest` is what each response is correlated with."""
        item, (students, items) = self.responses.item, self.responses.shape
        counts = self.responses.item_outcomes.sum(1)
        correlation = correlations(item, self.responses.credit, rest, items)
        with np.errstate(divide="ignore", invalid="ignore"):
            middle, reach = np.arctanh(correlation), 1.96 / np.sqrt(np.where(counts > 3, counts - 3, np.nan))
        table = pd.DataFrame({"max_score": self.worth, "omitted": 1 - counts / students if self.is_fixed else np.nan})
        table = table.assign(
            item_rest=correlation, item_rest_low=np.tanh(middle - reach), item_rest_high=np.tanh(middle + reach)
        )
        is_timed = seconds is not None and seconds.notna().any()
        return table.assign(median_seconds=seconds.groupby(item).median() if is_timed else np.nan)  # type: ignore[union-attr]

    def summary(self) -> dict[str, float]:
        """Cronbach's alpha has Feldt's (1965) interval."""
        students, is_answered = self.responses.shape[0], self.responses.is_answered
        items, figures = is_answered.sum(), np.full(7, np.nan)
        if self.is_fixed and students > 1:
            variance = self.totals.var(ddof=1)
            figures[:3] = self.worth[is_answered].sum(), self.totals.mean(), np.sqrt(variance)
            if items > 1 and variance > 0:
                sums, squares = (np.bincount(self.responses.item, self.marks**power) for power in (1, 2))
                alpha = items / (items - 1) * (1 - (squares - sums**2 / students).sum() / (students - 1) / variance)
                ratios = stats.f.ppf([0.975, 0.025], students - 1, (students - 1) * (items - 1))
                figures[3:] = alpha, *(1 - (1 - alpha) * ratios), np.sqrt(variance * np.clip(1 - alpha, 0, 1))
        names = ["max_marks", "mean_marks", "sd_marks", "alpha", "alpha_low", "alpha_high", "standard_error_marks"]
        return {"students": students, "items": items} | dict(zip(names, figures, strict=True))


def correlations(group: np.ndarray, first: np.ndarray, second: np.ndarray, groups: int) -> np.ndarray:
    """Pearson's, within each group. It is NaN where either does not vary."""
    counts = np.maximum(np.bincount(group, minlength=groups), 1)
    x, y, xx, yy, xy = (
        np.bincount(group, each, groups) / counts for each in (first, second, first**2.0, second**2.0, first * second)
    )
    spreads = np.stack([xx - x**2, yy - y**2])
    return ((xy - x * y) / np.sqrt(np.where((spreads > 1e-7).all(0), spreads.prod(0), np.nan))).clip(-1, 1)
