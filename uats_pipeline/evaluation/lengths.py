"""What each length of a replayed test gives: the error of its score, its minutes, and any pass decision.

A table of tests has one row per student and number of `questions` from 0, in that order.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from uats_pipeline.errors import UatsError
from uats_pipeline.evaluation.intervals import RESAMPLES, resampled_means
from uats_pipeline.evaluation.scores import ScoredTests
from uats_pipeline.scoring.full_form import PassMark
from uats_pipeline.scoring.settings import LengthTarget

_SHIFTS, _WIDENINGS = np.linspace(-0.24, 0.24, 13).round(2), np.array([0.9, 1.0, 1.1, 1.2, 1.35, 1.5, 1.75])
# With few students, priors of these spreads keep the model's own chances.
_SHIFT_SD, _LOG_WIDENING_SD = 0.06, 0.3


def table_of_tests(
    tests: ScoredTests,
    validation: ScoredTests,
    student_ids: pd.Index,
    unit: float,
    seconds: np.ndarray | float,
    pass_mark: PassMark | None,
) -> pd.DataFrame:
    """`unit` is the score for all the marks, and `seconds` is for each question asked."""
    columns = {
        "questions": np.arange(tests.ability.shape[1]),
        "weight": tests.weight[:, None],
        "squared_error": tests.squared_errors(validation) * unit**2,
        "ability": tests.ability,
        "standard_error": tests.error,
        "credit": np.pad(np.where(tests.trace.was_asked, tests.trace.credit, np.nan), ((0, 0), (1, 0))),
        "minutes": tests.running_total(seconds) / 60,
    }
    if pass_mark:
        columns["pass_probability"] = tests.pass_chances([pass_mark])[0]
        columns["passes"] = pass_mark.is_reached_by(tests.total)[:, None]
    flat = {name: np.broadcast_to(values, tests.ability.shape).ravel() for name, values in columns.items()}
    return pd.DataFrame({"student_id": student_ids[tests.rows].repeat(tests.ability.shape[1])} | flat)


def by_student(table: pd.DataFrame, column: str) -> np.ndarray:
    """(students, lengths)."""
    return table[column].to_numpy().reshape(-1, table["questions"].iloc[-1] + 1)


def fitted_to(pass_mark: PassMark, validation: ScoredTests) -> PassMark:
    """With the shift, and then the widening, under which these students' real results are most probable."""
    lengths = np.unique(np.geomspace(1, validation.ability.shape[1] - 1, 7).round().astype(int)).tolist()

    def best(candidates: list[PassMark], standardized: np.ndarray) -> PassMark:
        chances = validation.pass_chances(candidates, lengths)
        of_result = np.where(pass_mark.is_reached_by(validation.total)[:, None], chances, 1 - chances).clip(min=1e-4)
        return candidates[(np.log(of_result).mean(2).sum(1) - standardized**2 / 2).argmax()]

    shifted = best([replace(pass_mark, shift=each) for each in _SHIFTS.tolist()], _SHIFTS / _SHIFT_SD)
    return best(
        [replace(shifted, widening=each) for each in _WIDENINGS.tolist()], np.log(_WIDENINGS) / _LOG_WIDENING_SD
    )


def resampled_by_length(table: pd.DataFrame, seed: int, resamples: int = RESAMPLES) -> dict[str, np.ndarray]:
    """Each measure as (1 + resamples, lengths). `reliability` is the model's own, and the others are observed."""
    weight = by_student(table, "weight")
    parts = {
        "weight": weight,
        "score_error": weight * by_student(table, "squared_error"),
        "reliability": 1 - by_student(table, "standard_error") ** 2,
    }
    if table["minutes"].notna().all():
        parts["minutes"] = by_student(table, "minutes")
    if "passes" in table:
        parts["agreement"] = (by_student(table, "pass_probability") >= 0.5) == by_student(table, "passes")
    students = pd.Series(by_student(table, "student_id")[:, 0])
    means = resampled_means(pd.DataFrame(np.hstack(list(parts.values()))), students, seed, resamples=resamples)
    found = dict(zip(parts, np.split(means, len(parts), axis=1), strict=True))
    found["score_error"] = np.sqrt(found["score_error"] / found.pop("weight"))
    return found


def means_by_length(table: pd.DataFrame) -> pd.DataFrame:
    means = {name: values[0] for name, values in resampled_by_length(table, 0, resamples=0).items()}
    return pd.DataFrame(means).rename_axis("questions").reset_index()


def length_for(target: LengthTarget, lengths: pd.DataFrame) -> tuple[int, bool]:
    """From `means_by_length`: the length, and whether it meets the target."""
    wanted = {name: value for name, value in vars(target).items() if value is not None}
    for name in wanted.keys() - lengths.columns:
        needs = "response times" if name == "minutes" else "a pass_mark, and students who sat the full form"
        raise UatsError(f"length_target.{name} needs {needs}. Add them, or set test_length.")
    rows = lengths[lengths["questions"] > 0]
    affordable = rows[rows["minutes"] <= target.minutes] if target.minutes else rows
    if affordable.empty:
        return 1, False
    good, wanted = affordable, {name: value for name, value in wanted.items() if name != "minutes"}
    for name, value in wanted.items():
        good = good[good[name] <= value if name == "score_error" else good[name] >= value]
    return int(good["questions"].min() if wanted and len(good) else affordable["questions"].max()), len(good) > 0
