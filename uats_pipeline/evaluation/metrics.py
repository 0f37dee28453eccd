"""Accuracy, AUC and log loss over query responses, at every test length.

Accuracy and AUC are of the items that are right or wrong. Log loss is of every item, with partial credit counted as
that fraction of a right answer.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from uats_pipeline.simulation.replay import Outcomes, chances_by_length

METRICS = ("accuracy", "auc", "log_loss", "student_log_loss")
_SUREST = 1e-7


def log_losses(chance: np.ndarray, credit: np.ndarray) -> np.ndarray:
    chance = chance.astype(float).clip(_SUREST, 1 - _SUREST)
    if credit.dtype.kind != "f":
        return -np.log(np.where(credit, chance, 1 - chance))
    return -credit * np.log(chance) - (1 - credit) * np.log1p(-chance)


def on_binary_items(measure: Callable[..., np.ndarray], chance: np.ndarray, outcomes: Outcomes) -> float:
    """The mean of `hits` or of `placements`. It is undefined where every item has partial credit."""
    values = measure(chance[outcomes.is_binary], outcomes.credit[outcomes.is_binary] == 1)
    return float(values.mean()) if len(values) else np.nan


def hits(chance: np.ndarray, correct: np.ndarray) -> np.ndarray:
    return (chance >= 0.5) == correct


def placements(chance: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """For each response, the share of opposite outcomes that it is ranked rightly against. Ties count half.

    The mean over the right answers, or over the wrong ones, is the AUC. Without both kinds it is undefined.
    """
    if correct.all() or not correct.any():
        return np.full(len(chance), np.nan)
    # A chance's bits sort as it does. With its position in the low bits, a plain sort does for a slower argsort.
    keys = np.sort(chance.astype(np.float32).view(np.uint32).astype(np.int64) << 32 | np.arange(len(chance)))
    order, level = keys & 0xFFFFFFFF, np.r_[0, np.cumsum(np.diff(keys >> 32) > 0)]
    kind = 2 * level + correct[order]
    wrong, right = np.bincount(kind, minlength=2 * level[-1] + 2).reshape(-1, 2).T
    wrong_below = (np.cumsum(wrong) - wrong / 2) / wrong.sum()
    right_above = 1 - (np.cumsum(right) - right / 2) / right.sum()
    placed = np.empty(len(chance))
    placed[order] = np.c_[right_above, wrong_below].ravel()[kind]
    return placed


def metrics_by_length(predictions: pd.DataFrame) -> pd.DataFrame:
    """One row per number of `questions`. `student_log_loss` weighs students equally; the rest are pooled."""
    outcomes = Outcomes.of(predictions)
    student, _ = pd.factorize(predictions["student_id"])
    sizes = np.bincount(student)
    rows = []
    for chance in chances_by_length(predictions):
        loss = log_losses(chance, outcomes.credit)
        per_student = np.bincount(student, loss) / sizes
        rows.append(
            (
                on_binary_items(hits, chance, outcomes),
                on_binary_items(placements, chance, outcomes),
                loss.mean(),
                per_student.mean(),
            )
        )
    table = pd.DataFrame(rows, columns=METRICS).rename_axis("questions").reset_index()
    return table.assign(students=len(sizes), responses=len(student))
