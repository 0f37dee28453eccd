"""Score a file of answers with a release."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from uats_pipeline.base.ids import are_among
from uats_pipeline.errors import UatsError
from uats_pipeline.ingest.cleaning.rows import REASONS, Fate
from uats_pipeline.ingest.log import ResponseLog
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.scoring.full_record import for_each_student
from uats_pipeline.scoring.omissions import omissions

if TYPE_CHECKING:
    from uats_pipeline.release.release import Release

_PAIR = ["student_id", "item_id"]


def score_log(release: "Release", log: ResponseLog, blanks: str | None) -> pd.DataFrame:
    """As `Release.score`."""
    used, answers, omitted = _used(release, log, blanks)
    reported = for_each_student(release.test().model, used, release.reporting.scores)
    table = reported[["ability", "standard_error"]]
    aside = log.set_aside
    only_set_aside = aside["student_id"][(aside["reason"] != REASONS[Fate.SUMMARY]) & (aside["item_id"] != "")].dropna()
    everyone = pd.Index(pd.concat([log.responses["student_id"], only_set_aside[only_set_aside != ""]]).unique())
    table = table.reindex(everyone.sort_values().rename("student_id"))
    ignored = log.responses[~log.responses["item_id"].isin(release.item_ids)]
    for name, rows in (("responses", answers), ("omitted", omitted), ("ignored", ignored)):
        table[name] = rows["student_id"].value_counts().reindex(table.index, fill_value=0)
    table["status"] = np.where(table["ability"].notna(), "scored", "no data")
    table = table.join(reported.drop(columns=["ability", "standard_error", "unusual"]))
    return table.assign(unusual=reported["unusual"].reindex(table.index, fill_value=False)).reset_index()


def score_skills(release: "Release", log: ResponseLog, blanks: str | None) -> pd.DataFrame:
    """As `Release.skill_scores`."""
    used = _used(release, log, blanks)[0]
    table = for_each_student(
        release.test().model, used, lambda *batch: release.reporting.skill_scores(*batch).query("questions > 0")
    )
    return table.reset_index()


def _used(
    release: "Release", log: ResponseLog, blanks: str | None
) -> tuple[ResponseMatrix, pd.DataFrame, pd.DataFrame]:
    """All that counts toward a score; and the answers and the omissions that make it up."""
    if not isinstance(log, ResponseLog):
        raise UatsError(f"score takes the result of read_responses, not a {type(log).__name__}.")
    if blanks not in (None, "omitted", "not shown"):
        raise UatsError(f"blanks is {blanks!r}. Use 'omitted' or 'not shown', or leave it out.")
    answers = release.marking.counted(log, log.responses["item_id"].isin(release.item_ids))
    omitted = _omitted(release, log, answers, blanks)
    no_marks = omitted.assign(correct=0, score=0.0, max_score=1.0)[answers.columns]
    return ResponseMatrix.from_tables(pd.concat([answers, no_marks]), release.bank.items), answers, omitted


def _omitted(release: "Release", log: ResponseLog, answers: pd.DataFrame, blanks: str | None) -> pd.DataFrame:
    aside = log.set_aside
    is_blank = (aside["reason"] == REASONS[Fate.BLANK]) & aside["item_id"].isin(release.item_ids)
    empty = aside.loc[is_blank & (aside["student_id"] != ""), _PAIR].drop_duplicates()
    if len(empty):
        empty = empty.merge(answers[_PAIR], how="left_anti")
    if blanks is not None or answers.empty:
        return empty if blanks == "omitted" else empty[:0]
    # Where the manifest does not say, items that all have about as many answers were a fixed form.
    counts = release.bank.parameters["responses"]
    of_fixed_form = release.manifest.get("fixed_form", counts.quantile(0.1) > 0.8 * counts.max())
    are_sittings = partial(_are_sittings, release, answers)
    found = omissions(answers[_PAIR], empty, of_fixed_form=of_fixed_form, are_sittings=are_sittings)
    return found[are_among(found["student_id"], answers["student_id"].unique())]


def _are_sittings(release: "Release", answers: pd.DataFrame) -> bool:
    """Whether no record is longer than one of the release's tests, and the first holds all that the test would ask."""
    counts = answers["student_id"].value_counts(sort=False)
    record = answers[answers["student_id"] == counts.index[0]].set_index("item_id")
    record = record["score"] / record["max_score"] if "score" in record else record["correct"]
    is_in_doubt = False
    for kind in release.tests:
        test = release.test(kind)
        if counts.max() > test.stopping.max_questions:
            continue
        if kind in release.panels:
            modules = release.panels[kind].modules.set_index(["panel", "stage", "module"])["item_id"]
            if modules.isin(record.index).groupby(level=[0, 1, 2]).all().sum() >= test.stages:
                return True
            continue
        sitting = release.start(release.item_ids, test=kind, student=counts.index[0])
        while (waiting := sitting.next_items()) and waiting[0] in record:
            sitting.answer(waiting[0], score=record[waiting[0]] * release.marking.maxima[waiting[0]])
        if sitting.finished:
            return True
        is_random = test.constraints.top_k > 1 or test.constraints.admission is not None
        is_in_doubt |= is_random and counts.min() >= test.stopping.earliest_stop
    if is_in_doubt:
        raise UatsError(
            "These could be sittings of the adaptive test, or a fixed form with many omissions. Say which: "
            "--set blank=missing if a blank was never shown, or --set blank=wrong if it was omitted. In Python, "
            'score takes blanks="not shown" or blanks="omitted".'
        )
    return False
