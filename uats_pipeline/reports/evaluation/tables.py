"""The tables behind the evaluation report, and the figures that are read from them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import pandas as pd

from uats_pipeline.evaluation.methods import RECOMMENDED, RECOMMENDED_MODEL, RECOMMENDED_RULE, Method, reference_for
from uats_pipeline.training.registry import UNTRAINED

SECTIONS = ("exposure", "multistage", "paper", "score", "decisions")
HIGHER_IS_BETTER = ("auc", "accuracy")
_USUAL_LENGTHS = (5, 10, 20)


def shown_lengths(test_length: int) -> list[int]:
    """Those that tables show: 5, 10 and 20, as far as the test goes, and the whole test."""
    return [length for length in _USUAL_LENGTHS if length < test_length] + [test_length]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 or -1 if the interval excludes zero by more than rounding, otherwise 0."""
        return int(self.low > 1e-7) - int(self.high < -1e-7)


@dataclass(frozen=True)
class EvaluationTables:
    """Those from `bank_review` to `questions_to_match` are those of `BankReview` and of `Comparison`.

    Attributes:
        run: The dataset's `name`, `settings`, `statistics`, `protocol`, `fingerprint` and library `versions`.
        calibrations: One row per model and fold.
        training: One row per model, learned selector, fold and epoch.
        choices: One row per fold and candidate method.
        reliability, recovery, groups: Checks on the recommended method.
        sections: The tables of each of `SECTIONS`, by name. A section that was not run has none.
    """

    run: dict[str, Any]
    audit: pd.DataFrame
    sources: pd.DataFrame
    calibrations: pd.DataFrame
    training: pd.DataFrame
    choices: pd.DataFrame
    reliability: pd.DataFrame
    recovery: pd.DataFrame
    groups: pd.DataFrame
    bank_review: pd.DataFrame
    dif: pd.DataFrame
    item_curves: pd.DataFrame
    scale: pd.DataFrame
    by_fold: pd.DataFrame
    curves: pd.DataFrame
    differences: pd.DataFrame
    questions_to_match: pd.DataFrame
    sections: dict[str, dict[str, pd.DataFrame]]

    @property
    def test_length(self) -> int:
        return self.run["protocol"]["test_length"]

    @property
    def reference(self) -> Method:
        return reference_for(self.run["settings"]["models"])

    @property
    def metrics(self) -> list[str]:
        """Those that have figures. AUC has none where every item has partial credit."""
        return self.curves.dropna(subset="value")["metric"].unique().tolist()

    @property
    def measure(self) -> str:
        """The one that savings are stated in. Results from before there were goals are about answers."""
        if self.run["settings"].get("goal", "answers") != "answers":
            return "score_error"
        return "auc" if "auc" in self.metrics or not self.sections["score"] else "log_loss"

    @property
    def score_unit(self) -> str:
        return "marks" if self.run["protocol"].get("is_complete") else "percentage points"

    @property
    def lengths(self) -> list[int]:
        return shown_lengths(self.test_length)

    @property
    def all_methods(self) -> list[Method]:
        """Each that was scored, and last the recommended one."""
        rows = self.curves[list(Method._fields)].drop_duplicates().to_numpy()
        return [*(Method(*row) for row in rows if row[0] != RECOMMENDED.model), RECOMMENDED]

    @property
    def methods(self) -> list[Method]:
        """The same, without those that only the paper's preset adds."""
        models, selectors = self.run["settings"]["models"], self.run["settings"]["selectors"]
        own = [
            each
            for each in self.all_methods
            if each.model in models and each.selector.removesuffix(UNTRAINED) in selectors
        ]
        return [*own, RECOMMENDED]

    @property
    def steps(self) -> list[tuple[str, Method, Method]]:
        """From the reference to the recommended method, one change at a time. Their gains add up."""
        chain = pairwise([self.reference, RECOMMENDED_MODEL, RECOMMENDED_RULE, RECOMMENDED])
        names = ("The response model", "The selection rule", "Training")
        steps = [(name, after, before) for name, (before, after) in zip(names, chain, strict=True)]
        return steps if self.reference in self.methods else []

    @property
    def tested(self) -> pd.Series:
        """The numbers of test `students` and of their query `responses`."""
        rows = of_method(self.by_fold, self.methods[0]).query("questions == 0")
        return rows[["students", "responses"]].sum()

    def curve(self, method: Method, metric: str, baseline: Method | None = None) -> pd.DataFrame:
        """`value`, `low` and `high` by number of questions; with a baseline, of the difference from it."""
        rows = of_method(self.curves if baseline is None else self.differences, method)
        if baseline is not None:
            rows = rows[(rows["baseline_model"] == baseline.model) & (rows["baseline_selector"] == baseline.selector)]
        return rows[rows["metric"] == metric].set_index("questions")[list(Estimate._fields)]

    def at_lengths(self, method: Method, metric: str, baseline: Method | None = None) -> list[Estimate]:
        return [Estimate(*row) for row in self.curve(method, metric, baseline).loc[self.lengths].to_numpy()]

    def match(self, method: Method, measure: str | None = None) -> Estimate | None:
        """Questions, or `minutes`, to match; None for the reference itself, or if it was not run."""
        table = self.sections["score"].get("matches", self.questions_to_match.assign(measure="auc"))
        rows = of_method(table[table["measure"] == (measure or self.measure)], method)[list(Estimate._fields)]
        return Estimate(*rows.iloc[0]) if len(rows) else None

    def lead(self, gap: Estimate, measure: str | None = None) -> int:
        """1 if a difference is clearly for the better, -1 if it is clearly for the worse, and otherwise 0."""
        return gap.sign if (measure or self.measure) in HIGHER_IS_BETTER else -gap.sign

    def saves(self, method: Method, measure: str | None = None) -> bool:
        """Whether the evidence is that it needs fewer questions than the reference.

        A noisy curve can touch the reference's last value early and fall back, so it must also end clearly ahead.
        """
        measure = measure or self.measure
        if not (match := self.match(method, measure)) or not match.high < self.test_length - 0.05:
            return False
        return self.lead(self.at_lengths(method, measure, self.reference)[-1], measure) > 0

    @property
    def by_length(self) -> pd.DataFrame:
        """The recommended test's score error, reliability, and any agreement and minutes, by number of questions."""
        rows = of_method(self.curves, RECOMMENDED).pivot(index="questions", columns="metric", values="value")
        return rows.filter(["score_error", "reliability", "agreement", "minutes"])[1:]

    def decision(self, measure: str, group: str = "") -> Estimate:
        table = self.sections["decisions"]["decisions"].set_index(["group", "measure"])
        return Estimate(*table.loc[(group, measure), list(Estimate._fields)])


def of_method(table: pd.DataFrame, method: Method) -> pd.DataFrame:
    return table[(table["model"] == method.model) & (table["selector"] == method.selector)]
