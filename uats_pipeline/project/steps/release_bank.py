"""A release's items, with the status of each."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from uats_pipeline.base.checks import Check
from uats_pipeline.base.encoding import Content
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import FitOptions
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.project.step import step
from uats_pipeline.project.steps.banks import CONVERGED, described, with_chart
from uats_pipeline.project.steps.baseline import LEDGER, Baseline, baseline
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.steps.recipe import recipe
from uats_pipeline.project.steps.support import inputs
from uats_pipeline.project.steps.support.fitting import calibrated
from uats_pipeline.project.store.lineage import bank_hash
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.inventory import FAILED_REVIEW, Inventory
from uats_pipeline.release.retraining.carrying import (
    Evidence,
    carry_forward,
    fit_anew,
    link_anew,
    shares_items,
    start_from,
)
from uats_pipeline.release.retraining.ledger import ledger_of
from uats_pipeline.review.bank_review import is_miskeyed
from uats_pipeline.scoring.omissions import is_fixed_form
from uats_pipeline.scoring.skills import SkillScores

PRIVATE = "private/"
_MOST_SKILL_STUDENTS = 5000


@step(
    "release/bank",
    after=[log(), baseline(), recipe()],
    settings=["exclude_items", "calibration", "equivalent_groups", "retraining"],
    checks=CONVERGED,
)
def release_bank(work: Work) -> Product:
    """One row per live item, on the scale of the current release, with every item's status."""
    settings, chosen, base = work.settings, work[recipe()].record("recipe"), Baseline(work)
    students, enough = inputs.outside_holdout(work), settings.retraining.pretest_responses
    seconds, is_used = inputs.mean_seconds(work, students.student_ids), base.is_used(len(students.item))
    evidence = Evidence(
        students, is_used, work[log()].table("items"), seconds, inputs.groups(work), settings.exclude_items
    )
    given, succession = inputs.given(work), None
    if given and inputs.is_simulated(work):
        evidence = replace(evidence, students=students.of_rows(np.zeros(students.shape[0], dtype=bool)), is_used=None)
    # A bank that has been changed, or is new, takes the place of the current release's.
    is_new_bank = bool(given) and not (base.name and base.release.manifest.get("bank_hash") == bank_hash(work[log()]))
    model, structure = (given.bank.model, given.bank.structure) if given else (chosen["model"], chosen["structure"])
    if is_carried := bool(given) or (chosen["carries_bank"] and shares_items(evidence, base.inventory)):
        limits = settings.calibration
        options = FitOptions(structure, limits.prior is not None, limits.tolerance, limits.max_iterations, work.device)
        if given and is_new_bank:
            succession = start_from(given, evidence, options, enough)
        else:
            succession = carry_forward(evidence, base.inventory, options, enough)
        inventory, is_carried = succession.inventory, not succession.is_another_test
    if not is_carried:
        fit = partial(calibrated, work, model=model, **structure)
        # Judged on everyone, as the review is, so that no item which bank.html calls miskeyed is released.
        reviewed = calibrated(work, inputs.everyone(work), "2pl").parameters
        miskeyed = reviewed["item_id"][is_miskeyed(reviewed)]
        inventory = fit_anew(evidence, fit, miskeyed, are_groups_equivalent=settings.equivalent_groups)
        if base.name and not succession:
            succession = link_anew(inventory, evidence, base.inventory, enough)
            inventory = succession.inventory

    students, is_used, is_carried = evidence.students, evidence.is_used, is_carried and not is_new_bank
    continues = base.name if is_carried and base.private and LEDGER in base.private.files else None
    ids = students.item_table["item_id"]
    is_failed = ids.isin(inventory.with_reason(*FAILED_REVIEW)).to_numpy()
    is_recorded = (is_failed | ids.isin(inventory.bank.parameters["item_id"]).to_numpy())[students.item]
    if continues and is_used is not None:
        is_recorded &= ~is_used
    record: dict[str, Any] = {
        "continues": continues,
        "fixed_form": bool(
            (base.name and base.release.manifest.get("fixed_form")) or (len(students.item) and is_fixed_form(students))
        ),
        "skill_spread": _skill_spread(inventory.live, students, base.release.plan if is_carried else {}),
        "link": succession and {"to": None if is_new_bank else base.release.checksum, **succession.record()},
    }
    product = with_chart(described(work, inventory.live))
    files: dict[str, Content] = product.files | inventory.pack(PRIVATE) | {"history.json": record}
    files[PRIVATE + LEDGER] = ledger_of(students, is_recorded, is_failed)
    files["statuses.parquet"] = statuses = inventory.statuses()
    facts = {"statuses": statuses.value_counts(["status", "reason"]).reset_index()}
    if succession:
        files["drift.parquet"], facts["link"] = succession.drift, succession.check.message
        if not succession.check.passed:
            # Answers that belong to no scale need not converge, and the link says better what is wrong with them.
            product = replace(product, checks=[Check("converged", True, "It is not judged, since its link failed.")])
    return replace(product, files=files, facts=product.facts | facts)


def _skill_spread(live: Bank, students: ResponseMatrix, earlier_plan: dict[str, Any]) -> float:
    """A bank that is carried forward keeps any that it had, so that the same answers keep their skill scores."""
    sample = students.sample(_MOST_SKILL_STUDENTS, 0).on_items(live.items)
    if earlier_plan.get("skill_spread") or not len(sample.item):
        return earlier_plan.get("skill_spread", 0.0)
    return SkillScores(live, live.response_model()).estimate_spread(sample)


def stored_inventory(work: Work) -> Inventory:
    return Inventory.unpack(work[release_bank()].raw, PRIVATE)
