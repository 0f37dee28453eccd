"""The stored log and banks, as the numerical code takes them."""

from collections.abc import Callable
from functools import lru_cache

import pandas as pd

from uats_pipeline.administration.aim import Aim
from uats_pipeline.base.ids import are_among
from uats_pipeline.errors import UatsError, suggest
from uats_pipeline.evaluation.scores import is_complete_form
from uats_pipeline.ingest.log import max_scores
from uats_pipeline.ingest.simulator import SIMULATED
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.project.step import Step
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.store.lineage import bank_hash, released_items
from uats_pipeline.project.store.names import GIVEN_BANK
from uats_pipeline.project.store.stamps import Stored
from uats_pipeline.project.work import Work
from uats_pipeline.release.inventory import Inventory
from uats_pipeline.release.packing import unpack_bank
from uats_pipeline.release.retraining.promotion import in_holdout
from uats_pipeline.review.groups import reportable_groups

AIM = ["goal", "pass_mark", "cost"]


def everyone(work: Work) -> ResponseMatrix:
    excluded = work.settings.exclude_items
    if excluded:
        # A later cohort's log need not mention an item that the release has retired.
        known = {*work[log()].table("items", ["item_id"])["item_id"]}
        if not known.issuperset(excluded):
            known |= released_items(work.store)
        for unknown in sorted(set(excluded) - known):
            hint = suggest(unknown, sorted(known))
            raise UatsError(f"exclude_items lists '{unknown}', which is no item. {hint} Quote ids such as '007'.")
    return matrix_of(work[log()], tuple(excluded))


def with_excluded_items(work: Work) -> ResponseMatrix:
    return matrix_of(work[log()], ())


def outside_holdout(work: Work) -> ResponseMatrix:
    responses = everyone(work)
    if (is_held_out := in_holdout(responses)).all():
        raise UatsError("Every student falls in the holdout, so there is no one to train a release on. Add students.")
    return responses.of_rows(~is_held_out)


def is_simulated(work: Work) -> bool:
    return bool(work[log()].table("sources")["read_as"].eq(SIMULATED).any())


def given(work: Work) -> Inventory | None:
    """The bank that the dataset starts from, if it has one."""
    return Inventory.unpack(work[log()].raw, GIVEN_BANK) if bank_hash(work[log()]) else None


def is_timed(work: Work) -> bool:
    return work[log()].record("statistics")["share_timed"] > 0


def aim(work: Work, students: Callable[[], ResponseMatrix]) -> Aim:
    """For tests that are replayed on this log. Any times are those of the `students`.

    A pass mark is kept only if the log shows who reached it.
    """
    settings, responses = work.settings, everyone(work)
    is_complete, pass_mark = _is_complete(work[log()], tuple(settings.exclude_items)), settings.pass_mark
    has_the_marks = (
        not isinstance(pass_mark, float) or pass_mark <= max_scores(responses.item_table) @ responses.is_answered
    )
    if pass_mark and (start := given(work)):
        answered = responses.item_table["item_id"][responses.is_answered]
        has_the_marks &= start.bank.items["item_id"].isin([*answered, *settings.exclude_items]).all()
    seconds = mean_seconds(work, students().student_ids) if settings.cost == "seconds" else None
    return Aim(settings.goal, pass_mark if is_complete and has_the_marks else None, seconds, is_complete)


def mean_seconds(work: Work, students: pd.Index) -> pd.Series:
    """Each item's mean response time among these students, by `item_id`."""
    if not is_timed(work):
        return pd.Series(index=pd.Index([], str, name="item_id"), dtype=float)
    return responses_of(work, students, ["response_time_s"]).groupby("item_id")["response_time_s"].mean()


def groups(work: Work) -> pd.Series:
    return reportable_groups(work[log()].table("responses", ["student_id", "group"]))


def details(work: Work) -> pd.DataFrame:
    """Each response's option and time, in the order of `everyone`, since the log is sorted as that is."""
    excluded = work.settings.exclude_items
    table = work[log()].table("responses", ["option", "response_time_s", *["item_id"] * bool(excluded)])
    return table[~table["item_id"].isin(excluded)] if excluded else table


def stored_bank(work: Work, step: Step) -> Bank:
    return unpack_bank(work[step].raw, everyone(work).item_table)


def responses_of(work: Work, students: pd.Index, columns: list[str]) -> pd.DataFrame:
    """These columns of the log, which the response matrix may lack."""
    table = work[log()].table("responses", ["student_id", "item_id", *columns])
    return table[are_among(table["student_id"], students) & ~table["item_id"].isin(work.settings.exclude_items)]


@lru_cache(maxsize=1)
def _is_complete(stored: Stored, excluded: tuple[str, ...]) -> bool:
    return is_complete_form(matrix_of(stored, excluded))


# Steps that share a process read the log once. Two `Stored` are equal if their files are.
@lru_cache(maxsize=1)
def matrix_of(stored: Stored, excluded: tuple[str, ...]) -> ResponseMatrix:
    marks = ["score", "max_score"] if stored.record("statistics").get("share_partial") else []
    responses, items = stored.table("responses", ["student_id", "item_id", "correct", *marks]), stored.table("items")
    if excluded:
        responses, items = (table[~table["item_id"].isin(excluded)] for table in (responses, items))
        if responses.empty:
            raise UatsError("exclude_items leaves no responses. List fewer items.")
    matrix = ResponseMatrix.from_tables(responses, items)
    if not matrix.item_credit().all(1).any():
        wrong, right = matrix.item_credit().sum(0)
        alike = (
            "Every answer is right"
            if not wrong
            else "Every answer is wrong"
            if not right
            else "All who answered an item answered it alike"
        )
        raise UatsError(
            f"{alike}, so the log cannot tell students apart or calibrate an item. Check the outcomes and the key."
        )
    return matrix
