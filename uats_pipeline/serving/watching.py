"""The live test's volume, exposure and drift, from its sittings on the current release."""

import math
import time
import warnings
from typing import Any

import pandas as pd
import sqlalchemy as sql

from uats_pipeline.base.checks import Check
from uats_pipeline.errors import listed
from uats_pipeline.ingest.settings import ReadSettings
from uats_pipeline.models.anchoring.fit import can_anchor
from uats_pipeline.models.calibration import calibrate
from uats_pipeline.release.release import CAT, Release
from uats_pipeline.serving.database import Database, sittings
from uats_pipeline.serving.finished import as_log, finished_answers

_LATEST, _LEAST_TO_JUDGE, _DAY, _LEAST_FINISHED = 5000, 50, 86400, 0.8


def watch(database: Database, name: str, release: Release) -> tuple[dict[str, Any], list[Check]]:
    """Facts to show, and the checks that the asset `live_test` declares."""
    query = sql.select(*sittings.c["started", "finished"]).where(sittings.c.release == name, sittings.c.turn > 0)
    begun = pd.DataFrame(database.rows(query), columns=["started", "finished"], dtype=float)
    answers = finished_answers(database, name, _LATEST)
    answers = answers[answers["item_id"].isin(release.item_ids)]
    days = pd.to_datetime(begun["started"], unit="s").dt.strftime("%Y-%m-%d").rename("day")
    volume = {
        "release": name,
        "sittings_begun": len(begun),
        "sittings_finished": begun["finished"].count(),
        "sittings_by_day": begun.groupby(days).count().tail(30).reset_index(),
    }
    old = begun["finished"][begun["started"] < time.time() - _DAY]
    is_sound = len(old) < _LEAST_TO_JUDGE or old.count() >= _LEAST_FINISHED * len(old)
    finishing = Check(
        "sittings_finish",
        bool(is_sound),
        f"{old.count():,} of the {len(old):,} that began over a day ago were finished.",
    )
    (exposure, capped), (drift, steady) = _exposure(answers[answers["test"] == CAT], release), _drift(answers, release)
    return volume | exposure | drift, [finishing, capped, steady]


def _exposure(answers: pd.DataFrame, release: Release) -> tuple[dict[str, Any], Check]:
    students, cap = answers["student_id"].nunique(), release.constraints.max_exposure
    shares = (answers["item_id"].value_counts() / max(students, 1)).rename("exposure")
    facts = {"most_exposure": shares.max(), "most_used_items": shares.head(10).reset_index()}
    if not cap or students < _LEAST_TO_JUDGE:
        return facts, Check(
            "exposure_is_within_cap", True, "There are too few sittings to tell." if cap else "No cap is set."
        )
    shares = shares.drop(release.required_item_ids, errors="ignore")
    over = shares.index[shares > cap + 3.5 * math.sqrt(cap * (1 - cap) / students)]
    message = f"These pass the cap of {cap:.0%}: {listed(over)}." if len(over) else f"None clearly passes {cap:.0%}."
    return facts, Check("exposure_is_within_cap", not len(over), message)


def _drift(answers: pd.DataFrame, release: Release) -> tuple[dict[str, Any], Check]:
    bank = release.bank
    if answers["student_id"].nunique() < _LEAST_TO_JUDGE or not can_anchor(bank.model):
        why = (
            "There are too few sittings to tell." if can_anchor(bank.model) else f"It is not tested under {bank.model}."
        )
        return {}, Check("no_item_drifts", True, why)
    with warnings.catch_warnings(action="ignore"):
        cohort = calibrate(
            as_log(answers, ReadSettings(credit_needed=release.marking.credit_needed)),
            bank.model,
            anchor=bank,
            device="cpu",
        ).cohort
    assert cohort is not None
    drifted = cohort.drift[cohort.drift["drifted"]].drop(columns="drifted")
    message = (
        f"These have drifted: {listed(drifted['item_id'])}."
        if len(drifted)
        else f"None of {len(cohort.drift):,} tested has."
    )
    facts = {"mean_ability": cohort.mean, "sd_of_ability": cohort.sd, "drifted_items": drifted}
    return facts, Check("no_item_drifts", drifted.empty, message)
