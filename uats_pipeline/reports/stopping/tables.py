"""The tables behind the stopping report."""

from dataclasses import dataclass
from statistics import median_low
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class StoppingTables:
    """Attributes:
    run: The dataset's `name` and settings, and the summaries of the `log` and `simulated` studies.
    paper_curves, paper_table: As `paper_experiment` gives them.
    variable_length: One row per rule for ending the CAT.
    by_confidence: As in `MasteryStudy`. Results from before it was kept have none.
    """

    run: dict[str, Any]
    paper_curves: pd.DataFrame
    paper_table: pd.DataFrame
    simulated_rules: pd.DataFrame
    simulated_lengths: pd.DataFrame
    log_rules: pd.DataFrame
    log_lengths: pd.DataFrame
    variable_length: pd.DataFrame
    by_confidence: pd.DataFrame | None = None

    def mastery_at(self, confidence: float | None = None) -> dict[str, Any]:
        """The figures of the mastery rule on the log, by default at the confidence that a first release would have."""
        log, table = self.run["log"], self.by_confidence
        confidence = confidence or median_low(fold["confidence"] for fold in log["folds"])
        rows = [] if table is None or not log["judged"] else table[table["confidence"] == confidence].to_dict("records")
        about = ("cut", "cut_on", "horizon", "judged", "sequences", "base_rate", "wrong_with_no_questions")
        return {key: log[key] for key in about} | {"confidence": confidence, "figures": rows[0] if rows else None}

    def rules(self, study: str) -> pd.DataFrame:
        return getattr(self, f"{study}_rules")

    def is_main(self, study: str) -> pd.Series:
        """Which rows of `rules` to show first: of the paper's many, those at its usual epsilon."""
        rules = self.rules(study)
        is_usual = (rules["parameter"] == 0.02) & rules["prior"].isin(["both", "fitted"])
        return is_usual | ~rules["rule"].isin(["mean", "variance", "kl"])

    def length_shares(self, study: str, policy: Any) -> list[float]:
        """Of a row of `rules`: the share of sequences that stop at each length from 1."""
        table = getattr(self, f"{study}_lengths")
        own = table[
            (table["rule"] == policy.rule) & (table["prior"] == policy.prior) & (table["parameter"] == policy.parameter)
        ]
        lengths = range(1, self.run[study]["horizon"] + 1)
        return own.set_index("questions")["share"].reindex(lengths, fill_value=0.0).tolist()

    @property
    def paper_differences(self) -> pd.Series:
        """For each form of a rule, the mean absolute difference from the printed lengths."""
        return (
            (self.paper_table["averaged"] - self.paper_table["printed"])
            .abs()
            .groupby(self.paper_table["form"], sort=False)
            .mean()
        )
