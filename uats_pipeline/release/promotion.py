"""The permanent holdout, and whether a new release does well enough on it to become current."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from uats_pipeline.administration.constraints import Constraints
from uats_pipeline.checks import Check
from uats_pipeline.evaluation.folds import query_flags
from uats_pipeline.evaluation.intervals import interval, resampled_means, resampled_metrics
from uats_pipeline.evaluation.metrics import log_losses
from uats_pipeline.evaluation.replay import Replay, chances_by_length
from uats_pipeline.hashing import mix, salt, uniform
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.release.release import Release
from uats_pipeline.stopping.fixed_length import FixedLength

HOLDOUT_SHARE = 0.1
_MOST_STUDENTS = 5000
_WANTED_PREDICTIONS, _MOST_SPLITS = 40_000, 8
# A loss this much higher is refused even where a small holdout cannot tell it from noise.
_LARGEST_RISE_IN_LOSS = 0.005
_LEAST_RISE_IN_LOSS = 0.001
_LARGEST_FALL_IN_AUC = 0.02


def in_holdout(responses: ResponseMatrix) -> np.ndarray:
    """For each student. It depends on the id alone, and not on the seed, so no release ever trains on them."""
    return (uniform(mix(responses.student_keys, salt("holdout", 0))) < HOLDOUT_SHARE).numpy()


def holdout_metrics(release: Release, holdout: ResponseMatrix, length: int) -> dict[str, Any] | None:
    """Of the release's CAT, with no constraints and at a fixed length. None if no student can take it."""
    predictions = _predictions(release, _on_items(holdout, release.item_ids), length)
    if predictions is None:
        return None
    metrics = resampled_metrics(predictions[["student_id", "correct", predictions.columns[-1]]], seed=0)
    figures = {name: interval(metrics[name][:, 0]) for name in ("auc", "accuracy", "log_loss")}
    if not np.isfinite(figures["auc"]).all():
        return None
    return {"questions": length, "students": predictions["student_id"].nunique()} | {
        name: values.round(6).tolist() for name, values in figures.items()
    }


def promotion_checks(new: Release, current: Release, holdout: ResponseMatrix, length: int) -> list[Check]:
    return [_no_worse(new, current, holdout, length), _still_predictable(new, current, holdout)]


def _no_worse(new: Release, current: Release, holdout: ResponseMatrix, length: int) -> Check:
    """On the same students, splits and items, with constraints and length held equal."""
    shared = _on_items(holdout, sorted(set(new.item_ids) & set(current.item_ids)))
    ours, theirs = (_predictions(release, shared, length) for release in (new, current))
    if ours is None or theirs is None:
        message = "No holdout student has enough answers to items of both releases to compare them."
        return Check("no_worse_on_holdout", False, message)
    new_loss, old_loss = (
        log_losses(chances_by_length(table)[1:], table["correct"].to_numpy(bool)).mean(0) for table in (ours, theirs)
    )
    rise, low, high = interval(
        resampled_means(pd.DataFrame({"rise": new_loss - old_loss}), ours["student_id"], 0)[:, 0]
    )
    passed = bool(rise <= _LARGEST_RISE_IN_LOSS and (low <= 0 or rise <= _LEAST_RISE_IN_LOSS))
    message = (
        f"Its log loss on the holdout is {'no worse' if passed else 'worse'}: {new_loss.mean():.4f} against "
        f"the current release's {old_loss.mean():.4f} (difference {low:+z.4f} to {high:+z.4f})."
    )
    return Check("no_worse_on_holdout", passed, message)


def _still_predictable(new: Release, current: Release, holdout: ResponseMatrix) -> Check:
    """Corrupted labels reach the holdout too, where a bank fitted to them looks no worse. But neither does well."""
    before = current.manifest["metrics"]
    measured = [holdout_metrics(release, holdout, before["questions"]) for release in (new, current)] if before else []
    aucs = [metrics["auc"] for metrics in measured if metrics]
    if not aucs:
        return Check("answers_are_as_predictable", True, "There is no earlier AUC on the holdout to compare with.")
    (best, _, high), (was, low, _) = max(aucs), before["auc"]
    passed = bool(was - best <= max(_LARGEST_FALL_IN_AUC, min(high - best, was - low)))
    message = (
        f"The best AUC on the holdout is {100 * best:.2f}, and was {100 * was:.2f} when the current release was made."
    )
    return Check("answers_are_as_predictable", passed, message + ("" if passed else " Check the answers and the key."))


def _on_items(responses: ResponseMatrix, item_ids: list[str]) -> ResponseMatrix:
    return responses.sample(_MOST_STUDENTS, salt("holdout", 1)).of_items(
        responses.item_table["item_id"].isin(item_ids).to_numpy()
    )


def _predictions(release: Release, responses: ResponseMatrix, length: int) -> pd.DataFrame | None:
    if not len(responses.item):
        return None
    index = pd.Index(release.item_ids).get_indexer(responses.item_table["item_id"])
    responses = replace(responses, item_table=release.bank.items, item=index[responses.item])
    test = replace(release.test(), stopping=FixedLength(length), constraints=Constraints())
    splits = range(int(np.clip(5 * _WANTED_PREDICTIONS // len(responses.item), 1, _MOST_SPLITS)))
    replays = (
        Replay(responses, query_flags(responses, split, "holdout"), length, torch.device("cpu")) for split in splits
    )
    tables = [replay.run(test).predictions for replay in replays if not replay.is_empty]
    return pd.concat(tables, ignore_index=True) if tables else None
