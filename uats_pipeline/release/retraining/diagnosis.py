"""Whether a cohort's answers can be answers to the current release's items, and if not, what went wrong."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from uats_pipeline.base.checks import Check
from uats_pipeline.errors import listed
from uats_pipeline.models.bank import Bank, CohortFit
from uats_pipeline.models.interface import FitOptions
from uats_pipeline.models.logistic.em import estimate_items
from uats_pipeline.models.logistic.grid_model import GridModel
from uats_pipeline.models.logistic.parameters import model_weights
from uats_pipeline.models.marks.curves import ADJACENT
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.overall import overall_curves
from uats_pipeline.release.inventory import Inventory

LINK_CHECK = "scale_is_linked"
_MOST_DRIFTED_SHARE = 1 / 3
_MOST_BROKEN_ITEMS = 2
_SD_LIMITS = (0.6, 1 / 0.6)
# Fewer students than this say too little about a cohort's spread, or about the items' slopes.
_LEAST_STUDENTS = 100
_MOST_STUDENTS = 5000
_CHECK_THE_KEY = "Check the key, and that it has not slipped by a place."


def check_answers(
    students: ResponseMatrix, bank: Bank, earlier: Inventory, rekeyed: list[str], device: torch.device
) -> Check:
    """`bank` is the anchored fit to these `students`. The `rekeyed` items have another key than they had."""
    cohort = bank.cohort
    assert cohort is not None
    items = _compared(students, cohort, earlier.live, device)
    drifted, is_large = items[items["drifted"]], cohort.students >= _LEAST_STUDENTS
    summary = (
        f"{len(drifted):,} of {len(items):,} live items with new answers drifted. On the current scale the "
        f"{cohort.students:,} new students have mean {cohort.mean:z.2f} and standard deviation {cohort.sd:.2f}."
    )
    if items.empty:
        return Check(LINK_CHECK, True, summary)

    def mean(values: pd.Series) -> float:
        return float(np.average(values, weights=items["responses"]))

    slope = pd.Series(bank.curve_slopes, bank.parameters["item_id"])[drifted.index]
    broken = drifted.index[slope < drifted["old_slope"] / 3]
    has_drifted = len(drifted) > _MOST_BROKEN_ITEMS and mean(items["drifted"]) > _MOST_DRIFTED_SHARE
    is_unlike = has_drifted or (is_large and not _SD_LIMITS[0] < cohort.sd < _SD_LIMITS[1])
    is_noise = is_large and mean(items["slope"].abs()) < 0.35 * mean(items["old_slope"])
    changed_keys = items.index.intersection(rekeyed)
    # A corrected key makes its item easier.
    has_wrong_key = bool((drifted["shift"][drifted.index.isin(rekeyed)] < 0).any())
    if not (is_unlike or is_noise or len(broken) > _MOST_BROKEN_ITEMS or has_wrong_key):
        return Check(LINK_CHECK, True, summary)

    # The fit may have turned the scale over, so what matters is that slopes of both signs are clear.
    clear = np.sign(items["slope"]) * (items["slope"].abs() > 2.5 * items["slope_se"])
    has_reversed_items = min(mean(clear > 0), mean(clear < 0)) > 0.05 or len(broken) > _MOST_BROKEN_ITEMS
    agreement = np.corrcoef(items["logit"], items["old_logit"])[0, 1] if len(items) > 2 else 1.0
    if has_wrong_key:
        cause = (
            f"The key of {listed(changed_keys, 5)} has changed, and the answers do not bear it out. {_CHECK_THE_KEY}"
        )
    elif is_noise and clear.abs().mean() < 0.25:
        cause = "The answers no longer tell students apart, as if they had been shuffled. Check the export."
    elif has_reversed_items or mean(items["right"]) < 0.5 * mean(items["old_right"]):
        cause = f"Abler students now get many items wrong, as they do under a wrong key. {_CHECK_THE_KEY}"
    elif agreement < -0.8:
        cause = "The easy items have become the hard ones, as if right and wrong were reversed. Check the key."
    elif agreement < 0.6:
        cause = "These look like other items under the same ids. Check that it is this exam's file, in its order."
    else:
        cause = "That is too unlike the current release. Check the export, and who sat the test."
    return Check(LINK_CHECK, False, f"{summary} {cause}")


def _compared(students: ResponseMatrix, cohort: CohortFit, live: Bank, device: torch.device) -> pd.DataFrame:
    """By `item_id`: each tested live item as it was, and as a 2PL that is fitted to these students alone finds it."""
    drift = cohort.drift[cohort.drift["item_id"].isin(live.parameters["item_id"])].set_index("item_id")
    old = live.of_rows(pd.Index(live.parameters["item_id"]).get_indexer(drift.index))
    students = students.sample(_MOST_STUDENTS, 0).on_items(old.items)
    if not len(students.item):
        return drift[:0]
    students = replace(
        students, credit=np.where(old.has_partial_credit[students.item], students.credit, students.correct)
    )
    free = estimate_items(students, FitOptions({}, True, 0.01, 100, device))
    fitted = GridModel.of_weights(model_weights(free.parameters, 1, free.steps), ADJACENT)
    logit, slope = (each.flatten() for each in fitted.linearize(torch.zeros(1, 1), torch.arange(len(old))[None]))
    # Guessing and further dimensions flatten a curve, so the old items are seen as a 2PL would see them.
    low, middle, high = overall_curves(old.response_model(), torch.tensor([-1.0, 0.0, 1.0]), torch.arange(len(old)))[0]
    wrong, right = students.item_credit().T
    return drift.assign(
        slope=slope.numpy(),
        slope_se=(free.covariance[:, 0, 0].sqrt() * slope / free.parameters[:, 0]).numpy(),
        logit=logit.numpy(),
        right=(right + 0.5) / (right + wrong + 1),
        old_slope=((high.logit(1e-6) - low.logit(1e-6)) / 2).numpy(),
        old_logit=middle.logit(1e-6).numpy(),
        old_right=middle.numpy(),
    )
