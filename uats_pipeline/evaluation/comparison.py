"""Methods side by side on the test students of all folds: curves, paired differences, questions to match."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from uats_pipeline.evaluation.intervals import interval, resampled_metrics
from uats_pipeline.evaluation.metrics import METRICS, metrics_by_length


class Method(NamedTuple):
    model: str
    selector: str


REFERENCE = Method("2pl", "fisher")
# Each fold's choice on validation students, and the two steps that lead to it from the reference.
RECOMMENDED = Method("recommended", "recommended")
RECOMMENDED_MODEL = Method("recommended", REFERENCE.selector)
RECOMMENDED_RULE = Method("recommended", "recommended_untrained")
_ESTIMATE = ["value", "low", "high"]


@dataclass(frozen=True)
class Comparison:
    """`value`, `low` and `high` are an estimate and its 95% interval.

    Attributes:
        by_fold: One row per method, fold and length.
        curves: One row per method, metric and length, pooled over folds.
        differences: The same for each method less each `baseline_model` and `baseline_selector`.
        questions_to_match: One row per method; infinite where it is not reached. Empty without the reference.
    """

    by_fold: pd.DataFrame
    curves: pd.DataFrame
    differences: pd.DataFrame
    questions_to_match: pd.DataFrame


def compare(predictions: Iterable[tuple[Method, list[pd.DataFrame]]], seed: int) -> Comparison:
    """Takes each method's predictions, one table per fold. Only one method's are held at a time."""
    by_fold, resampled = [], {}
    for method, folds in predictions:
        by_fold += [
            _labelled(metrics_by_length(table), **method._asdict(), fold=fold) for fold, table in enumerate(folds)
        ]
        resampled[method] = resampled_metrics(pd.concat(folds, ignore_index=True), seed)

    curves = [_labelled(_intervals(metrics), **method._asdict()) for method, metrics in resampled.items()]
    differences = [
        _labelled(
            _intervals({name: resampled[method][name] - resampled[other][name] for name in METRICS}),
            **method._asdict(),
            baseline_model=other.model,
            baseline_selector=other.selector,
        )
        for method, other in permutations(resampled, 2)
    ]
    matches = [
        (*method, *interval(questions_to_match(metrics["auc"], resampled[REFERENCE]["auc"][:, -1])))
        for method, metrics in resampled.items()
        if REFERENCE in resampled and method != REFERENCE
    ]
    no_differences = curves[0].iloc[:0].assign(baseline_model="", baseline_selector="")
    return Comparison(
        pd.concat(by_fold, ignore_index=True),
        pd.concat(curves, ignore_index=True),
        pd.concat(differences or [no_differences], ignore_index=True),
        pd.DataFrame(matches, columns=[*Method._fields, *_ESTIMATE]),
    )


def questions_to_match(curves: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The interpolated length at which each curve (rows; column 0 is no questions) first reaches its target."""
    # A method that asks the very same items differs only by rounding.
    reached = curves >= targets[:, None] - 1e-7
    rows, first = np.arange(len(curves)), reached.argmax(1)
    before, after = curves[rows, first - 1], curves[rows, first]
    with np.errstate(divide="ignore", invalid="ignore"):
        length = np.where(first == 0, 0.0, first - ((after - targets) / (after - before)).clip(0, 1))
    return np.where(reached.any(1), length, np.inf)


def _intervals(metrics: dict[str, np.ndarray]) -> pd.DataFrame:
    tables = {name: pd.DataFrame(interval(values).T, columns=_ESTIMATE) for name, values in metrics.items()}
    return pd.concat(tables, names=["metric", "questions"]).reset_index()


def _labelled(table: pd.DataFrame, **labels: object) -> pd.DataFrame:
    return table.assign(**labels)[[*labels, *table.columns]]
