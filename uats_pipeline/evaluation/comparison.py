"""Methods side by side on the test students of all folds: curves, paired differences, questions to match."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd

from uats_pipeline.evaluation.intervals import interval, resampled_metrics
from uats_pipeline.evaluation.lengths import resampled_by_length
from uats_pipeline.evaluation.methods import Method, reference_for
from uats_pipeline.evaluation.metrics import METRICS

_ESTIMATE = ["value", "low", "high"]


@dataclass(frozen=True)
class Comparison:
    """`value`, `low` and `high` are an estimate and its 95% interval, with its `standard_error`.

    Attributes:
        by_fold: One row per method, fold and length.
        curves: One row per method, metric and length, pooled over folds.
        differences: The same for each method less each `baseline_model` and `baseline_selector`.
        matches: One row per method and `measure`: the questions that it needs to do as well as the reference, or
            for `minutes` the time that it needs to tell the score as well. Infinite where that is not reached.
    """

    by_fold: pd.DataFrame
    curves: pd.DataFrame
    differences: pd.DataFrame
    matches: pd.DataFrame

    @property
    def questions_to_match(self) -> pd.DataFrame:
        """In AUC."""
        return self.matches.query("measure == 'auc'").drop(columns="measure").reset_index(drop=True)


def compare(
    predictions: Iterable[tuple[Method, pd.DataFrame]],
    by_fold: pd.DataFrame,
    seed: int,
    scores: Callable[[Method], pd.DataFrame] | None = None,
) -> Comparison:
    """Takes each method's predictions, and its table of tests, over all folds. Only one method's are held at a time."""
    resampled = {
        method: resampled_metrics(table, seed) | (resampled_by_length(scores(method), seed) if scores else {})
        for method, table in predictions
    }
    curves = [_labelled(_intervals(metrics), **method._asdict()) for method, metrics in resampled.items()]
    compared = [*METRICS, *["score_error"] * bool(scores)]
    differences = [
        _labelled(
            _intervals({name: resampled[method][name] - resampled[other][name] for name in compared}),
            **method._asdict(),
            baseline_model=other.model,
            baseline_selector=other.selector,
        )
        for method, other in permutations(resampled, 2)
    ]
    matches = [
        (*method, measure, *interval(needed))
        for method, metrics in resampled.items()
        if (reference := reference_for(each.model for each in resampled)) in resampled and method != reference
        for measure, needed in _matches(metrics, resampled[reference]).items()
    ]
    no_differences = curves[0].iloc[:0].assign(baseline_model="", baseline_selector="")
    return Comparison(
        by_fold[list(dict.fromkeys([*Method._fields, "fold", *by_fold.columns]))],
        pd.concat(curves, ignore_index=True),
        pd.concat(differences or [no_differences], ignore_index=True),
        pd.DataFrame(matches, columns=[*Method._fields, "measure", *_ESTIMATE]),
    )


def _matches(ours: dict[str, np.ndarray], reference: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Scores may have been replayed past the test's length, at which the reference is always taken."""
    lengths = reference["auc"].shape[1]
    found = {
        name: questions_to_match(sign * ours[name], sign * reference[name][:, :lengths])
        for name, sign in (("auc", 1), ("log_loss", -1), ("score_error", -1))
        if name in ours
    }
    if "minutes" in ours:
        questions, rows = np.arange(ours["minutes"].shape[1]), zip(found["score_error"], ours["minutes"], strict=True)
        found["minutes"] = np.array([np.interp(needed, questions, minutes, right=np.inf) for needed, minutes in rows])
    return found


def questions_to_match(curves: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The length at which each curve (rows; column 0 is no questions) first reaches its reference's last value.

    A noisy or flat reference touches that value early itself. Only getting there sooner than it does is a saving.
    """
    length, targets = references.shape[1] - 1, references[:, -1]
    needed = _first_reached(curves, targets)
    return np.where(needed > length, needed, (needed + length - _first_reached(references, targets)).clip(max=length))


def _first_reached(curves: np.ndarray, targets: np.ndarray) -> np.ndarray:
    # A method that asks the very same items differs only by rounding.
    reached = curves >= targets[:, None] - 1e-7
    rows, first = np.arange(len(curves)), reached.argmax(1)
    before, after = curves[rows, first - 1], curves[rows, first]
    with np.errstate(divide="ignore", invalid="ignore"):
        length = np.where(first == 0, 0.0, first - ((after - targets) / (after - before)).clip(0, 1))
    return np.where(reached.any(1), length, np.where(np.isnan(targets), np.nan, np.inf))


def _intervals(metrics: dict[str, np.ndarray]) -> pd.DataFrame:
    tables = {
        name: pd.DataFrame(interval(values).T, columns=_ESTIMATE).assign(standard_error=values[1:].std(0))
        for name, values in metrics.items()
    }
    return pd.concat(tables, names=["metric", "questions"]).reset_index()


def _labelled(table: pd.DataFrame, **labels: object) -> pd.DataFrame:
    return table.assign(**labels)[[*labels, *table.columns]]
