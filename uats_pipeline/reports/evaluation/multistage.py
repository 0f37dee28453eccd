"""What the report says of multistage tests."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from uats_pipeline.reports.evaluation.tables import Estimate
from uats_pipeline.reports.wording import figure, part_name, share, span

_APPROXIMATE_ABOVE = 0.2
# With fewer slots than this unanswered the log is complete, and what is replaced is the query, which no method may ask.
_COMPLETE_BELOW = 0.02


@dataclass(frozen=True)
class Multistage:
    tables: dict[str, pd.DataFrame]

    @property
    def designs(self) -> pd.DataFrame:
        """One row per design, over the folds."""
        rows = self.tables["designs"].groupby("design", sort=False)
        return rows.agg(
            {"stages": "first", "module_length": "first", "routing": "first", "candidates": "mean", "gap": "max"}
            | {"replaced": "mean", "unanswered": "mean", "students": "sum", "fold": "min"}
        ).assign(status=rows["status"].agg(lambda statuses: ", ".join(sorted(set(statuses)))))

    @property
    def replaced(self) -> float:
        return self.designs["replaced"].mean()

    @property
    def unanswered(self) -> float:
        return self.designs["unanswered"].mean()

    @property
    def is_approximate(self) -> bool:
        return self.replaced > _APPROXIMATE_ABOVE and self.unanswered > _COMPLETE_BELOW

    @property
    def metrics(self) -> list[str]:
        """AUC and accuracy are undefined where every item has partial credit."""
        return (
            ["auc", "accuracy"]
            if self.tables["margins"].query("metric == 'auc'")["value"].notna().any()
            else ["log_loss"]
        )

    @property
    def sources(self) -> list[str]:
        """The one to lead with comes first."""
        order = ["simulated", "replay"] if self.is_approximate else ["replay", "simulated"]
        return [source for source in order if (self.tables["margins"]["source"] == source).any()]

    def label(self, method: str) -> str:
        model = part_name(self.tables["margins"]["model"].iloc[0])
        best = " or ".join(map(part_name, sorted(set(self.tables["designs"]["best_model"]))))
        return {
            "mst": f"Panel on {model}",
            "same_model": f"UATS on {model}",
            "best_model": f"UATS on the model best for testlets ({best})",
        }[method]

    def rows(self, source: str, metric: str) -> pd.DataFrame:
        table = self.tables["margins"]
        return table[(table["source"] == source) & (table["metric"] == metric)]

    def estimate(self, source: str, design: str, method: str, metric: str) -> Estimate:
        """The panel's own figure, or another method's gap from it."""
        row = self.rows(source, metric).set_index(["design", "method"]).loc[design, method]
        return Estimate(*row[["value", "low", "high"] if method == "mst" else ["gap", "gap_low", "gap_high"]])

    def relative_gain(self, method: str, metric: str) -> float:
        gain, base = (self.estimate("replay", "all", each, metric).value for each in (method, "mst"))
        return gain / base

    def of_design(self, name: str, design: str) -> pd.DataFrame:
        """The rows of a table for the design's first fold."""
        table = self.tables[name]
        return table[(table["design"] == design) & (table["fold"] == self.designs.loc[design, "fold"])]

    def route_shares(self, design: str) -> pd.Series:
        """In the first panel of that fold."""
        if "routes" not in self.tables:
            return pd.Series()
        students = self.of_design("routes", design).query("panel == 1").groupby("route")["students"].sum()
        return students / students.sum()

    @property
    def finding(self) -> str:
        source = self.sources[0]
        metric = self.metrics[0]
        gap, unit = (
            self.estimate(source, "all", "same_model", metric),
            "AUC points" if metric == "auc" else "in log loss",
        )
        verdict = ("not clearly different from", "ahead of", "behind")[gap.sign if metric == "auc" else -gap.sign]
        who = "simulated students" if source == "simulated" else "test students"
        caveat = (
            ""
            if np.isnan(self.replaced) or source == "simulated"
            else f", with {share(self.replaced, 0)} of its slots replaced"
        )
        return (
            f"In predicting the answers of {who}, UATS's testlets are {verdict} the assembled multistage test on the "
            f"same model{caveat}: "
            f"{figure(gap.value, metric, signed=True)} {unit} ({span(gap, metric, signed=True)})."
        )
