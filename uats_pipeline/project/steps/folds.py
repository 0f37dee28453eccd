"""The split of students into folds and roles, and the terms of the test."""

from dataclasses import asdict, replace
from functools import lru_cache

import pandas as pd

from uats_pipeline.administration.constraints.blueprint import Blueprint, require_known_values
from uats_pipeline.administration.constraints.forms import require_a_form
from uats_pipeline.administration.constraints.settings import ConstraintSettings
from uats_pipeline.errors import UatsError
from uats_pipeline.evaluation.folds import assign_folds, students_in_role
from uats_pipeline.evaluation.protocol import EvaluationProtocol, settle_protocol
from uats_pipeline.ingest.log import max_scores
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.mst.design import MstSettings
from uats_pipeline.project.step import step
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.steps.support import inputs
from uats_pipeline.project.store.lineage import bank_hash
from uats_pipeline.project.store.stamps import Stored
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.scoring.settings import marks_to_pass
from uats_pipeline.simulation.exposure import require_room
from uats_pipeline.stopping.fixed_length import FixedLength

TESTING = ["exclude_items", "seed", "constraints", *inputs.AIM]
"""The settings that any step reads which runs a test on a fold's students."""


@step(
    "folds",
    after=[log()],
    settings=[
        *TESTING,
        "folds",
        "test_length",
        "stopping.min_questions",
        "mst.module_constraints",
        "mst.max_module_time_s",
    ],
    checks={
        "roles_are_disjoint": "Each student has one role in each fold, and is tested in at most one fold.",
        "every_role_has_students": "Each fold has students to train on, to validate on and to test.",
    },
    in_root=True,
)
def folds(work: Work) -> Product:
    """One row per fold and student, with the role: train, validation or test."""
    settings, responses = work.settings, inputs.everyone(work)
    table = assign_folds(responses, settings.folds, settings.seed)
    is_free = not settings.constraints.shapes_the_test
    may_run_on = is_free and bool(settings.pass_mark or settings.cost == "seconds")
    terms, checks = settle_protocol(responses, table, settings.test_length, settings.seed, may_run_on=may_run_on)
    has_release, has_bank = bool(Shelf(work.store.folder).current()), bool(bank_hash(work[log()]))
    items = responses.item_table
    if not has_release:
        _require_aim(work, items if has_bank else items[responses.is_answered])
        for each in (settings.constraints, settings.mst.module_constraints):
            require_known_values(work[log()].table("items"), each)
    if has_bank and not has_release:
        _require_testable(work, items, settings.test_length or terms.test_length)

    try:
        _require_testable(work, items[responses.is_answered] if has_bank else items, terms.test_length)
    except UatsError as error:
        # Settings that cannot hold are refused here, before anything is trained. But a release or a bank may have
        # items, and a length, that this log lacks.
        is_shorter = terms.test_length < (settings.test_length or 0) <= responses.shape[1]
        if not (is_shorter or has_release or has_bank):
            raise
        terms = replace(terms, unconstrained=str(error))

    roles = table.groupby("fold")["role"].value_counts().unstack().reset_index()
    files = {"folds.parquet": table, "protocol.json": asdict(terms)}
    return Product(files, table, vars(terms) | {"roles": roles}, checks)


def in_role(work: Work, fold: int, role: str) -> ResponseMatrix:
    return _in_role(work[log()], tuple(work.settings.exclude_items), work[folds()], fold, role)


def protocol(work: Work) -> EvaluationProtocol:
    return EvaluationProtocol(**work[folds()].record("protocol"))


def evaluated_constraints(work: Work) -> ConstraintSettings:
    """None, where the protocol says that this log cannot be replayed under them."""
    return ConstraintSettings() if protocol(work).unconstrained else work.settings.constraints


def evaluated_mst(work: Work) -> MstSettings:
    mst = work.settings.mst
    return replace(mst, module_content=(), max_module_time_s=None) if protocol(work).unconstrained else mst


@lru_cache(maxsize=3)
def _in_role(responses: Stored, excluded: tuple[str, ...], roles: Stored, fold: int, role: str) -> ResponseMatrix:
    return students_in_role(inputs.matrix_of(responses, excluded), roles.table("folds"), fold, role)


def _require_aim(work: Work, items: pd.DataFrame) -> None:
    """Of a first log. A later one need not have all the items, or their times."""
    if work.settings.pass_mark:
        marks_to_pass(work.settings.pass_mark, float(max_scores(items).sum()))
    if work.settings.cost == "seconds" and not inputs.is_timed(work):
        raise UatsError("cost: seconds needs response times, and there are none. Add them, or use cost: questions.")


def _require_testable(work: Work, items: pd.DataFrame, length: int) -> None:
    settings, limits = work.settings, work.settings.constraints
    if (settings.test_length or 0) > len(items):
        raise UatsError(f"test_length is {settings.test_length}, and there are only {len(items):,} items. Lower it.")
    require_a_form(blueprint := Blueprint.of(items, limits), length)
    Blueprint.of(items, settings.mst.module_constraints)
    require_room(limits.max_exposure, blueprint, length)
    FixedLength(length, settings.stopping.min_questions)
    if settings.mst.max_module_time_s and not inputs.is_timed(work):
        raise UatsError("max_module_time_s needs response times, and there are none. Add them, or drop the limit.")
