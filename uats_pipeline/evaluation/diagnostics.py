"""Whether predictions mean what they say, overall and for each group of students."""

import numpy as np
import pandas as pd

from uats_pipeline.base.ids import are_among
from uats_pipeline.evaluation.comparison import questions_to_match
from uats_pipeline.evaluation.metrics import metrics_by_length
from uats_pipeline.review.groups import LEAST_STUDENTS
from uats_pipeline.simulation.replay import Outcomes, chances_by_length

GROUP_COLUMNS = [
    "group",
    "students",
    "questions",
    "standard_error",
    "accuracy",
    "auc",
    "log_loss",
    "excess",
    "to_match",
]
_BINS = 10


def reliability(predictions: pd.DataFrame) -> pd.DataFrame:
    """One row per tenth of the final predictions: the mean `predicted`, the share `observed` right, `responses`."""
    chance = chances_by_length(predictions)[-1]
    edges = np.quantile(chance, np.linspace(0, 1, _BINS + 1)[1:-1])
    bins = pd.DataFrame({"predicted": chance, "observed": Outcomes.of(predictions).credit}).groupby(
        np.searchsorted(edges, chance)
    )
    return bins.mean().assign(responses=bins.size()).reset_index(drop=True)


def by_group(
    predictions: pd.DataFrame, traces: pd.DataFrame, reference: pd.DataFrame | None, groups: pd.Series
) -> pd.DataFrame:
    """One row per group, at the end of the test.

    `excess` is the mean predicted chance less the share right. `to_match` is against the `reference`
    predictions for the same group.
    """
    endings = traces.drop_duplicates("student_id", keep="last")
    rows = []
    for name, members in groups.groupby(groups, observed=True):
        own, ended = (table[are_among(table["student_id"], members.index)] for table in (predictions, endings))
        if len(ended) < LEAST_STUDENTS:
            continue
        metrics = metrics_by_length(own)
        to_match = np.nan
        if reference is not None:
            standard = reference[are_among(reference["student_id"], members.index)]
            theirs = metrics_by_length(standard)["auc"].to_numpy()
            to_match = questions_to_match(metrics["auc"].to_numpy()[None], theirs[None])[0]
        excess = chances_by_length(own)[-1].mean() - Outcomes.of(own).credit.mean()
        lengths = ended["question"].mean(), ended["standard_error"].mean()
        rows.append((name, len(ended), *lengths, *metrics[["accuracy", "auc", "log_loss"]].iloc[-1], excess, to_match))
    return pd.DataFrame(rows, columns=GROUP_COLUMNS)
