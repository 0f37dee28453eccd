"""The evaluation's fixed terms for one log, and what must hold of its folds."""

from dataclasses import dataclass

import pandas as pd

from uats_pipeline.base.checks import Check
from uats_pipeline.base.ids import are_among
from uats_pipeline.evaluation.folds import testable_length
from uats_pipeline.evaluation.scores import is_complete_form
from uats_pipeline.models.linkage import describe_unlinked
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.simulation.query import can_be_evaluated, query_flags

_CHECKS = ("roles_are_disjoint", "every_role_has_students")


@dataclass(frozen=True)
class EvaluationProtocol:
    """Attributes:
    students_too_short: How many lack the support for a whole test, or a response to predict.
    unlinked: A message if some students share no item with the rest.
    is_complete: Whether everyone sat the full form.
    horizon: The length up to which scores are replayed.
    unconstrained: Why the evaluation leaves out the constraints, if it does.
    """

    test_length: int
    students: int
    students_too_short: int
    unlinked: str | None
    is_complete: bool
    horizon: int
    unconstrained: str | None = None


def settle_protocol(
    responses: ResponseMatrix, folds: pd.DataFrame, test_length: int | None, seed: int, *, may_run_on: bool = False
) -> tuple[EvaluationProtocol, list[Check]]:
    """A test that stops when it is sure, or that asks quick items, `may_run_on` to twice the length on a full form."""
    is_query = query_flags(responses, seed)
    length = testable_length(responses, is_query, test_length)
    usable = can_be_evaluated(responses, is_query, length)
    is_complete_log = is_complete_form(responses)
    horizon = (
        max(min(2 * length, int(responses.is_answered.sum())), length) if may_run_on and is_complete_log else length
    )
    protocol = EvaluationProtocol(
        length, len(usable), int((~usable).sum()), describe_unlinked(responses), is_complete_log, horizon
    )

    tested = folds.loc[folds["role"] == "test", "student_id"]
    is_complete = (folds.groupby("fold")["student_id"].agg(["size", "nunique"]) == len(usable)).all(axis=None)
    is_disjoint = bool(is_complete and tested.is_unique)
    roles = folds[are_among(folds["student_id"], responses.student_ids[usable])].groupby("fold")["role"].nunique()
    is_filled = len(roles) > 0 and bool((roles == 3).all())
    summary = f"{usable.sum():,} of {len(usable):,} students have enough responses for a test of {length}"
    fix = "Add students, lower test_length, or stop before the evaluation with --until calibration."
    results = [
        (
            is_disjoint,
            "No student has two roles." if is_disjoint else "A student is missing, repeated or tested twice.",
        ),
        (is_filled, f"{summary}." if is_filled else f"Only {summary}, too few to fill every fold. {fix}"),
    ]
    return protocol, [Check(name, *result) for name, result in zip(_CHECKS, results, strict=True)]
