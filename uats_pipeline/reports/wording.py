"""How methods and figures are written, in the report and in the terminal alike."""

import math
from collections.abc import Sequence

import pandas as pd

from uats_pipeline.errors import listed
from uats_pipeline.evaluation.methods import GIVEN, RECOMMENDED
from uats_pipeline.models.registry import MODEL_ENTRIES
from uats_pipeline.reports.evaluation.tables import Estimate
from uats_pipeline.training.registry import UNTRAINED

METRIC_NAMES = {
    "score_error": "Score error",
    "auc": "AUC",
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "student_log_loss": "Log loss per student",
}
PERCENTAGES = ("auc", "accuracy")
NO_INTERVAL = "no interval"
_NAMES = {"random": "random", "fisher": "Fisher", GIVEN: "Given bank"} | {
    name: entry.title for name, entry in MODEL_ENTRIES.items()
}


def part_name(name: str) -> str:
    """Of a model or a selector."""
    if name.endswith(UNTRAINED):
        return f"{part_name(name.removesuffix(UNTRAINED))} before training"
    return _NAMES.get(name) or name.upper()


def method_name(method: tuple[str, str]) -> str:
    return "Recommended" if method == RECOMMENDED else " + ".join(map(part_name, method))


def figure(value: float, metric: str, *, signed: bool = False) -> str:
    """AUC and accuracy in points out of 100; errors and losses as they are."""
    if math.isnan(value):
        return "undefined"
    scale, digits = (100, 2) if metric in PERCENTAGES else (1, 2 if metric == "score_error" else 4)
    return f"{value * scale:{'+' if signed else ''}z.{digits}f}".replace("-", "\u2212")


def share(value: float, digits: int = 1) -> str:
    return "" if math.isnan(value) else f"{value:z.{digits}%}"


def share_span(estimate: Estimate) -> str:
    return NO_INTERVAL if math.isnan(estimate.low) else f"{share(estimate.low)} to {share(estimate.high)}"


def span(estimate: Estimate, metric: str, *, signed: bool = False) -> str:
    if math.isnan(estimate.low):
        return NO_INTERVAL
    return " to ".join(figure(value, metric, signed=signed) for value in (estimate.low, estimate.high))


def length(questions: float) -> str:
    return f"{questions:.1f}" if math.isfinite(questions) else "not reached"


def length_span(estimate: Estimate) -> str:
    if math.isnan(estimate.low):
        return NO_INTERVAL
    if math.isinf(estimate.high):
        return f"{length(estimate.low)} or more" if math.isfinite(estimate.low) else ""
    return f"{length(estimate.low)} to {length(estimate.high)}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def in_words(entries: Sequence[object]) -> str:
    """`5`, `5 and 10`, `5, 10 and 20`."""
    texts = [str(entry) for entry in entries]
    return " and ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))


def flag_count(review: pd.DataFrame, dif: pd.DataFrame, flag: str) -> int | str:
    return "not tested" if flag == "dif" and dif.empty else int(review[flag].sum())


def describe_items(reasons: pd.Series, what: str) -> list[str]:
    """A sentence for each reason. `reasons` is by item id, and is empty where there is none to give."""
    return [
        f"{what} ({reason}): {listed(items.index)}." if reason else f"{what}: {listed(items.index)}."
        for reason, items in reasons.groupby(reasons, sort=False)
    ]


def describe_miskeyed(item_ids: list[str]) -> str:
    return f"Item {item_ids[0]} looks miskeyed" if len(item_ids) == 1 else f"Items {listed(item_ids)} look miskeyed"
