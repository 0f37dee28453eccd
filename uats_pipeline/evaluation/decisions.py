"""A test that stops when it is sure of a pass or a fail, against the full form's own decision.

The tables of tests are those of `evaluation.lengths`, with `may_end` where the blueprint and the least length allow it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from uats_pipeline.evaluation.intervals import RESAMPLES, interval, resampled_means
from uats_pipeline.evaluation.lengths import by_student
from uats_pipeline.review.groups import LEAST_STUDENTS
from uats_pipeline.stopping.confidence import is_sure

CONFIDENCES = (0.55, 0.6, 0.65, 0.7, 0.75, *(np.arange(80, 100, 2) / 100).tolist(), 0.99, 0.995, 0.999)
USUAL_CONFIDENCE = 0.95
_LEAST_CHOSEN, _LEAST_TO_CHOOSE = 0.8, 100
_TOLERANCE = 0.005
_ESTIMATE = ["value", "low", "high"]


def stops(tests: pd.DataFrame, confidence: float, longest: int) -> np.ndarray:
    """Each student's length. Picks do not depend on when a test stops, so it is the start of the longest one."""
    chances = torch.tensor(by_student(tests, "pass_probability")[:, : longest + 1, None])
    ends = is_sure(chances, chances[:, :1], confidence).numpy() & by_student(tests, "may_end")[:, : longest + 1]
    ends[:, -1] = True
    return ends.argmax(1)


def rows_at(tests: pd.DataFrame, lengths: np.ndarray | int) -> pd.DataFrame:
    """One row per student, whose test ends at that length."""
    return tests.iloc[np.flatnonzero(tests["questions"] == 0) + lengths].reset_index(drop=True)


def outcomes(tests: pd.DataFrame, lengths: np.ndarray | int) -> pd.DataFrame:
    """As `rows_at`, with whether each decision was right."""
    ends = rows_at(tests, lengths)
    passed = ends["pass_probability"] >= 0.5
    wrong = {"false_pass": passed & ~ends["passes"], "false_fail": ~passed & ends["passes"]}
    return ends.assign(agreement=passed == ends["passes"], **wrong)


def sweep(tests: pd.DataFrame, longest: int, seed: int = 0, resamples: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The mean length and the agreement at each of `CONFIDENCES`, both (1 + resamples, confidences)."""
    ended = [outcomes(tests, stops(tests, confidence, longest)) for confidence in CONFIDENCES]
    columns = pd.concat([each[name] for name in ("questions", "agreement") for each in ended], axis=1)
    lengths, agreement = np.split(
        resampled_means(columns, ended[0]["student_id"], seed, resamples=resamples), 2, axis=1
    )
    return lengths, agreement


def shortfalls(validation: pd.DataFrame, test_length: int, longest: int) -> pd.DataFrame:
    """One row per `confidence`: how far its agreement lies below that of the same test at its fixed length."""
    fixed = outcomes(validation, test_length)
    shortfall = fixed["agreement"].mean() - sweep(validation, longest)[1][0]
    return pd.DataFrame({"confidence": CONFIDENCES, "shortfall": shortfall, "students": len(fixed)})


def choose_confidence(tables: list[pd.DataFrame]) -> float:
    """From `shortfalls`: the lowest that loses no agreement, and above which none does. Too few students cannot say."""
    students = sum(table["students"].iloc[0] for table in tables)
    if students < _LEAST_TO_CHOOSE:
        return USUAL_CONFIDENCE
    shortfall = np.sum([table["shortfall"] * table["students"] for table in tables], axis=0) / students
    is_safe = (np.maximum.accumulate(shortfall[::-1])[::-1] <= _TOLERANCE) & (np.array(CONFIDENCES) >= _LEAST_CHOSEN)
    return CONFIDENCES[int(is_safe.argmax()) if is_safe.any() else -1]


@dataclass(frozen=True)
class DecisionStudy:
    """On the test students of all folds. `value`, `low` and `high` are an estimate and its 95% interval.

    Attributes:
        decisions: One row per `group` and `measure`, under the dataset's own rule. The group of everyone is "".
        sweeps: One row per `test` and `confidence`, with the mean `questions` and the `agreement`.
        savings: One row per `margin` over the standard fixed test's agreement: the mean lengths that reach it, and the
            estimate of ours over the best classical test's.
        calibration: One row per tenth of `pass_probability` over all lengths, with the share that `passes`.
    """

    decisions: pd.DataFrame
    sweeps: pd.DataFrame
    savings: pd.DataFrame
    calibration: pd.DataFrame


def study_decisions(
    ours: pd.DataFrame, classical: dict[str, pd.DataFrame], groups: pd.Series, test_length: int, seed: int
) -> DecisionStudy:
    """`ours` has each student's `stops_at`. The first of the `classical` tests is the standard one."""
    ended, longest = outcomes(ours, by_student(ours, "stops_at")[:, 0]), int(ours["questions"].iloc[-1])
    swept = {
        name: sweep(tests, longest, seed, RESAMPLES) for name, tests in ({"recommended": ours} | classical).items()
    }
    sweeps = [
        pd.DataFrame({"test": name, "confidence": CONFIDENCES, "questions": lengths[0], "agreement": agreement[0]})
        for name, (lengths, agreement) in swept.items()
    ]
    savings = []
    for margin in (0.0, 0.02) if classical else ():
        fixed = outcomes(next(iter(classical.values())), test_length)
        wanted = margin + resampled_means(fixed[["agreement"]], fixed["student_id"], seed)[:, 0]
        needed, *theirs = (_length_at(wanted, *each) for each in swept.values())
        best = min(theirs, key=lambda lengths: lengths[0])
        with np.errstate(invalid="ignore"):
            savings.append((margin, wanted[0], needed[0], best[0], *interval(np.nan_to_num(needed / best, nan=1.0))))
    asked = ours[ours["questions"] > 0]
    bins = asked.groupby((asked["pass_probability"] * 10).clip(upper=9).astype(int))
    return DecisionStudy(
        decisions_by_group(ended, groups, seed),
        pd.concat(sweeps, ignore_index=True),
        pd.DataFrame(savings, columns=["margin", "agreement", "questions", "classical_questions", *_ESTIMATE]),
        bins[["pass_probability", "passes"]].mean().assign(tests=bins.size()).reset_index(drop=True),
    )


def members_of(ended: pd.DataFrame, groups: pd.Series) -> dict[str, pd.DataFrame]:
    """Everyone's rows, under "", and those of each group that is large enough to report."""
    by_group = ended.groupby(ended["student_id"].map(groups), observed=True)
    return {"": ended} | {group: rows for group, rows in by_group if len(rows) >= LEAST_STUDENTS}


def decisions_by_group(ended: pd.DataFrame, groups: pd.Series, seed: int) -> pd.DataFrame:
    """As `DecisionStudy.decisions`, from `outcomes`."""
    names = ["questions", "agreement", "false_pass", "false_fail", "passes"]
    rows = [
        (group, len(own), name, *estimate)
        for group, own in members_of(ended, groups).items()
        for name, estimate in zip(names, interval(resampled_means(own[names], own["student_id"], seed)).T, strict=True)
    ]
    return pd.DataFrame(rows, columns=["group", "students", "measure", *_ESTIMATE])


def _length_at(wanted: np.ndarray, lengths: np.ndarray, agreement: np.ndarray) -> np.ndarray:
    """For each row: the mean length at which a sweep first agrees that often, or infinity."""
    rising = np.maximum.accumulate(agreement, axis=1)
    return np.array([np.interp(*row, right=np.inf) for row in zip(wanted, rising, lengths, strict=True)])
