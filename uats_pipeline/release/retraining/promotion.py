"""The permanent holdout, and whether a new release does well enough to become current."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.administration.aim import Aim
from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.base.checks import Check
from uats_pipeline.base.hashing import mix, salt, text_keys, uniform
from uats_pipeline.evaluation.folds import testable_length
from uats_pipeline.evaluation.intervals import LEAST_STUDENTS, interval, resampled_means, resampled_metrics
from uats_pipeline.evaluation.metrics import log_losses
from uats_pipeline.evaluation.scores import is_complete_form
from uats_pipeline.models.interface import trials
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.release.release import Release
from uats_pipeline.simulation.query import query_flags
from uats_pipeline.simulation.replay import Outcomes, Replay, chances_by_length
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.training.goals import goal_of
from uats_pipeline.training.validation import Validation, paired_difference

HOLDOUT_SHARE = 0.1
_MOST_STUDENTS = 5000
_WANTED_PREDICTIONS, _MOST_SPLITS = 40_000, 8
_LEAST_RISE_IN_LOSS = 0.002
_LEAST_RELIABILITY = 0.2


def in_holdout(responses: ResponseMatrix) -> np.ndarray:
    """For each student. It depends on the id alone, and not on the seed, so no release ever trains on them."""
    return (uniform(mix(responses.student_keys, salt("holdout", 0))) < HOLDOUT_SHARE).numpy()


def holdout_metrics(release: Release, holdout: ResponseMatrix, length: int) -> dict[str, Any] | None:
    """Of the release's CAT, with no constraints and at a fixed length. None if no student can take it."""
    holdout = _on_items(holdout, release.item_ids)
    length = _testable_length(holdout, length)
    predictions = _predictions(release, holdout, length)
    if predictions is None:
        return None
    metrics = resampled_metrics(
        predictions.filter(["student_id", "correct", "credit", predictions.columns[-1]]), seed=0
    )
    figures = {name: interval(metrics[name][:, 0]) for name in ("auc", "accuracy", "log_loss")}
    if not Outcomes.of(predictions).is_binary.any():
        figures = {"log_loss": figures["log_loss"]}
    if not all(np.isfinite(each).all() for each in figures.values()):
        return None
    return {"questions": length, "students": predictions["student_id"].nunique()} | {
        name: values.round(6).tolist() for name, values in figures.items()
    }


def measures_ability(release: Release, students: ResponseMatrix) -> Check:
    """By the reliability of a typical record, were all slopes the mean one. Noise gives slopes of either sign."""
    students = students.on_items(release.bank.items)
    (wrong, right), slopes, model = students.item_credit().T, release.bank.curve_slopes, release.test().model
    worth = np.ravel(trials(model, model.prior(1).mean, torch.arange(len(slopes))[None]))
    variance = worth * wrong * right / np.maximum(wrong + right, 1)
    information = (variance @ slopes) ** 2 / max(variance.sum() * students.shape[0], 1e-9)
    reliability = information / (1 + information)
    passed = bool(reliability >= _LEAST_RELIABILITY)
    message = f"The reliability of a typical student's whole record is about {reliability:.2f}."
    fault = " Their answers hardly tell them apart, so a score would mean nothing. Check the answers and the key."
    return Check("measures_ability", passed, message + ("" if passed else fault))


def no_worse_on_holdout(
    new: Release, current: Release, holdout: ResponseMatrix, length: int, drifted: list[str]
) -> Check:
    """On the same students, splits and items, with constraints and length held equal.

    The `drifted` items are left out, since a log of several years holds answers from before they changed. Unless
    the goal is to predict answers, the banks predict them after the same random picks, and the CATs are compared on
    the score.
    """
    shared = _on_items(holdout, sorted(set(new.item_ids) & set(current.item_ids) - set(drifted)))
    length, is_for_answers = _testable_length(shared, length), new.aim.goal == "answers"
    ours, theirs = (_predictions(release, shared, length, at_random=not is_for_answers) for release in (new, current))
    if ours is None or theirs is None or ours["student_id"].nunique() < LEAST_STUDENTS:
        return Check("no_worse_on_holdout", True, "The holdout has too few students to compare their predictions.")
    new_loss, old_loss = (
        log_losses(chances_by_length(table)[1:], Outcomes.of(table).credit).mean(0) for table in (ours, theirs)
    )
    rise, low, high = interval(
        resampled_means(pd.DataFrame({"rise": new_loss - old_loss}), ours["student_id"], 0)[:, 0]
    )
    passed = bool(low <= 0 or rise <= _LEAST_RISE_IN_LOSS)
    message = (
        f"Its log loss on the holdout is {'not clearly worse' if passed else 'worse'}: {new_loss.mean():.4f} against "
        f"the current release's {old_loss.mean():.4f} (difference {low:+z.4f} to {high:+z.4f})."
    )
    if passed and not is_for_answers:
        passed, of_score = _compare_scores(new, current, shared, length)
        message = f"{of_score} {message}"
    return Check("no_worse_on_holdout", passed, message)


def _compare_scores(new: Release, current: Release, students: ResponseMatrix, length: int) -> tuple[bool, str]:
    aim, verdicts = Aim("score", None, new.aim.seconds, is_complete_form(students)), []
    for release in (new, current):
        test = release.test()
        validation = Validation(students.on_items(release.bank.items), length, 0, torch.device("cpu"), aim=aim)
        if validation.is_empty:
            return True, "The holdout has too few students to compare their scores."
        goal = goal_of(SelectorContext(release.bank, test.model, 0, aim))
        verdicts.append(validation.judge(validation.test(test.model, test.selector), goal))
    ours, theirs = verdicts
    rise, error, _ = paired_difference(ours.by_student, theirs.by_student)
    passed = rise <= max(1.96 * error, _LEAST_RISE_IN_LOSS * goal.unit)
    return passed, (
        f"Its score on the holdout is {'not clearly worse' if passed else 'worse'}: it leaves {ours.loss:.1%} of the "
        f"variance unexplained, against the current release's {theirs.loss:.1%}."
    )


class _SameRandomPicks(NamedTuple):
    """By the items' ids, since two releases may number them differently."""

    item_keys: Tensor

    def scores(self, sittings: Sittings) -> Tensor:
        return uniform(mix(sittings.pool.student_keys[:, None], self.item_keys[sittings.pool.items]))


def _testable_length(responses: ResponseMatrix, length: int) -> int:
    return testable_length(responses, query_flags(responses, 0, "holdout"), length) if len(responses.item) else length


def _on_items(responses: ResponseMatrix, item_ids: list[str]) -> ResponseMatrix:
    return responses.sample(_MOST_STUDENTS, salt("holdout", 1)).of_items(
        responses.item_table["item_id"].isin(item_ids).to_numpy()
    )


def _predictions(
    release: Release, responses: ResponseMatrix, length: int, *, at_random: bool = False
) -> pd.DataFrame | None:
    if not len(responses.item):
        return None
    responses = responses.on_items(release.bank.items)
    test = replace(release.test(), stopping=FixedLength(length), constraints=Constraints())
    if at_random:
        test = replace(test, selector=_SameRandomPicks(text_keys(release.item_ids)))
    splits = range(int(np.clip(5 * _WANTED_PREDICTIONS // len(responses.item), 1, _MOST_SPLITS)))
    replays = (
        Replay(responses, query_flags(responses, split, "holdout"), length, torch.device("cpu")) for split in splits
    )
    tables = [replay.run(test).predictions for replay in replays if not replay.is_empty]
    return pd.concat(tables, ignore_index=True) if tables else None
