"""A bootstrap over students. Every method sees the same resamples, so differences are paired."""

import numpy as np
import pandas as pd
import torch

from uats_pipeline.evaluation.metrics import hits, log_losses, placements
from uats_pipeline.simulation.replay import Outcomes, chances_by_length

RESAMPLES = 1000
_CELLS_PER_CHUNK = 2**21
_MOST_UNITS = 10_000
# Resampling fewer students than this gives intervals that are far too narrow, and with one they have no width at all.
LEAST_STUDENTS = 20


def resampled_metrics(
    predictions: pd.DataFrame, seed: int, resamples: int = RESAMPLES, students: pd.Index | None = None
) -> dict[str, np.ndarray]:
    """Each metric as (1 + resamples, lengths). Row 0 is the sample itself.

    Every metric is a ratio of sums over students, so a resample is one row of a matrix product. For AUC that
    is its first-order form (the placements stay those of the whole sample), which needs no sort per resample.
    Tables that are given the same `students` share their resamples, even if each holds only some of them.
    """
    credit, is_binary = Outcomes.of(predictions)
    student, count = _coded(predictions["student_id"], students)
    correct, of_binary, answers = credit[is_binary] == 1, student[is_binary], np.bincount(student, minlength=count)

    def by_student(values: np.ndarray) -> np.ndarray:
        return np.bincount(of_binary, values, minlength=count)

    columns = [by_student(correct), by_student(~correct), answers, answers > 0]
    for chance in chances_by_length(predictions):
        loss, chance = np.bincount(student, log_losses(chance, credit), count), chance[is_binary]
        placed = placements(chance, correct)
        columns += [by_student(hits(chance, correct)), by_student(placed * correct), by_student(placed * ~correct)]
        columns += [loss, loss / np.maximum(answers, 1)]
    totals = _resampled_totals(np.stack(columns, axis=1), resamples, seed)
    right, wrong, answered, everyone = totals[:, :4].T[..., None]
    hit, right_placed, wrong_placed, loss, student_loss = (totals[:, 4 + offset :: 5] for offset in range(5))
    with np.errstate(invalid="ignore"):
        of_right, of_wrong, accuracy = right_placed / right, wrong_placed / wrong, hit / (right + wrong)
    return {
        "accuracy": accuracy,
        "auc": (of_right + of_wrong - of_right[0]).clip(0, 1),
        "log_loss": loss / answered,
        "student_log_loss": student_loss / everyone,
    }


def resampled_means(
    values: pd.DataFrame,
    student_ids: pd.Series,
    seed: int,
    students: pd.Index | None = None,
    resamples: int = RESAMPLES,
) -> np.ndarray:
    """The mean of each column, (1 + resamples, columns). All of a student's rows are drawn together."""
    student, count = _coded(student_ids, students)
    columns = [np.bincount(student, column, count) for column in (*values.to_numpy(float).T, np.ones(len(values)))]
    totals = _resampled_totals(np.stack(columns, axis=1), resamples, seed)
    return totals[:, :-1] / totals[:, -1:]


def interval(resampled: np.ndarray) -> np.ndarray:
    """The estimate and its 95% percentile interval, along the first axis. With too few students, that is NaN."""
    return np.stack([resampled[0], *np.quantile(resampled[1:], [0.025, 0.975], axis=0, method="nearest")])


def _resampled_totals(by_student: np.ndarray, resamples: int, seed: int) -> np.ndarray:
    if by_student.any(1).sum() < LEAST_STUDENTS:
        return np.vstack([by_student.sum(0), np.full((resamples, by_student.shape[1]), np.nan)])
    rng = np.random.default_rng(seed)
    if len(by_student) > _MOST_UNITS:
        # Totals of random sets of students are as independent as the students are, so the sets can be drawn whole.
        unit = rng.permutation(len(by_student)) % _MOST_UNITS
        by_student = np.stack([np.bincount(unit, column) for column in by_student.T], axis=1)
    students = len(by_student)
    totals = [by_student.sum(0, keepdims=True)]
    chunk = max(_CELLS_PER_CHUNK // students, 1)
    for start in range(0, resamples, chunk):
        draws = rng.integers(students, size=(min(chunk, resamples - start), students))
        times_drawn = np.stack([np.bincount(draw, minlength=students) for draw in draws])
        totals.append((torch.from_numpy(times_drawn).double() @ torch.from_numpy(by_student)).numpy())
    return np.concatenate(totals)


def _coded(student_ids: pd.Series, students: pd.Index | None) -> tuple[np.ndarray, int]:
    student, found = pd.factorize(student_ids, sort=True)
    return (student, len(found)) if students is None else (students.get_indexer(found)[student], len(students))
