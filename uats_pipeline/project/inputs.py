"""The stored log, folds and banks, as the numerical code takes them."""

from functools import lru_cache

import pandas as pd

from uats_pipeline.errors import UatsError, suggest
from uats_pipeline.evaluation.folds import students_in_role
from uats_pipeline.evaluation.groups import reportable_groups
from uats_pipeline.evaluation.protocol import Protocol
from uats_pipeline.ids import are_among
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.project.step import FOLDS, LOG
from uats_pipeline.project.store import Stored
from uats_pipeline.project.work import Work
from uats_pipeline.release.packing import unpack_bank


def everyone(work: Work) -> ResponseMatrix:
    return _matrix(work[LOG], tuple(work.settings.exclude_items))


def in_role(work: Work, fold: int, role: str) -> ResponseMatrix:
    return _in_role(work[LOG], tuple(work.settings.exclude_items), work[FOLDS], fold, role)


def protocol(work: Work) -> Protocol:
    return Protocol(**work[FOLDS].record("protocol"))


def groups(work: Work) -> pd.Series:
    return reportable_groups(work[LOG].table("responses", ["student_id", "group"]))


def stored_bank(work: Work, step: str) -> Bank:
    return unpack_bank(work[step].raw, everyone(work).item_table)


def responses_of(work: Work, students: pd.Index, columns: list[str]) -> pd.DataFrame:
    """These columns of the log, which the response matrix may lack."""
    table = work[LOG].table("responses", ["student_id", "item_id", *columns])
    return table[are_among(table["student_id"], students) & ~table["item_id"].isin(work.settings.exclude_items)]


# Steps that share a process read the log once. Two `Stored` are equal if their files are.
@lru_cache(maxsize=1)
def _matrix(log: Stored, excluded: tuple[str, ...]) -> ResponseMatrix:
    responses, items = log.table("responses", ["student_id", "item_id", "correct"]), log.table("items")
    if excluded:
        for unknown in sorted(set(excluded) - set(items["item_id"])):
            hint = suggest(unknown, items["item_id"])
            raise UatsError(f"exclude_items lists '{unknown}', which is no item. {hint} Quote ids such as '007'.")
        responses, items = (table[~table["item_id"].isin(excluded)] for table in (responses, items))
        if responses.empty:
            raise UatsError("exclude_items leaves no responses. List fewer items.")
    return ResponseMatrix.from_tables(responses, items)


@lru_cache(maxsize=3)
def _in_role(log: Stored, excluded: tuple[str, ...], folds: Stored, fold: int, role: str) -> ResponseMatrix:
    return students_in_role(_matrix(log, excluded), folds.table("folds"), fold, role)
