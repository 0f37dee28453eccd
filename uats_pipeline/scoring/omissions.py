"""Which blanks in a file of answers are omissions, and so earn no marks, and which were never shown."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from uats_pipeline.models.matrix import ResponseMatrix

_MOSTLY_ANSWERED = 0.6
# In a long log, an omission may have no row at all. That is assumed only of a log as full and as large as this.
_NEARLY_COMPLETE, _LEAST_STUDENTS = 0.9, 20
_MOST_COMPARED = 1000
_LEAST_EXPECTED_TOGETHER = 5
_MOST_CHOSEN = 0.25


def is_fixed_form(responses: ResponseMatrix) -> bool:
    """Whether a log looks as if every student was shown every item."""
    responses = responses.of_items(responses.is_answered)
    if np.median(responses.counts) < _MOSTLY_ANSWERED * responses.shape[1]:
        return False
    answered = _table(responses.sample(_MOST_COMPARED, 0)) > 0
    return not _dealt_items(answered, np.ones_like(answered)).all()


def omissions(
    answers: pd.DataFrame, blanks: pd.DataFrame, *, of_fixed_form: bool, are_sittings: Callable[[], bool]
) -> pd.DataFrame:
    """The omitted pairs of `student_id` and `item_id`, from the pairs that were answered and those left blank.

    Args:
        of_fixed_form: Whether the release was made from one. A file of its items is then taken for that form, unless
            its blanks follow a design.
        are_sittings: Whether they are the release's own sittings. A few students are too few to show a design.
    """
    cells = pd.concat([answers.assign(correct=1), blanks.assign(correct=0)], ignore_index=True)
    items = pd.DataFrame({"item_id": cells["item_id"].drop_duplicates().sort_values()})
    listed = ResponseMatrix.from_tables(cells, items)
    counts, students = listed.count_per_student(listed.credit), listed.shape[0]
    if not counts.any():
        return blanks
    is_complete = students >= _LEAST_STUDENTS and np.median(counts) >= _NEARLY_COMPLETE * len(items)
    is_mostly_answered = np.median((counts / listed.counts)[counts > 0]) >= _MOSTLY_ANSWERED
    if not is_complete and (blanks.empty or not (of_fixed_form or is_mostly_answered)):
        return blanks[:0]
    table, is_dealt = _table(listed.sample(_MOST_COMPARED, 0)), np.zeros(len(items), dtype=bool)
    is_dealt[: table.shape[1]] = _dealt_items(table == 2, (table > 0) | is_complete)
    if is_dealt[: table.shape[1]].all():
        return blanks[:0]
    if is_complete:
        student, item = np.nonzero((_table(listed, most_items=None) < 2) & ~is_dealt)
        return pd.DataFrame({"student_id": listed.student_ids[student], "item_id": items["item_id"].array.take(item)})
    blanks = blanks[~blanks["item_id"].isin(items["item_id"][is_dealt])]
    return blanks[:0] if (counts < listed.counts)[counts > 0].all() and are_sittings() else blanks


def _table(responses: ResponseMatrix, most_items: int | None = _MOST_COMPARED) -> np.ndarray:
    """Students x items: 1 + `correct`, or 0 where there is no response."""
    table = np.zeros((responses.shape[0], min(responses.shape[1], most_items or responses.shape[1])), np.int8)
    kept = responses.item < table.shape[1]
    table[responses.student[kept], responses.item[kept]] = 1 + responses.correct[kept]
    return table


def _dealt_items(answered: np.ndarray, is_listed: np.ndarray) -> np.ndarray:
    """Which items a design shows to only some students. Where that is more than a choice among a few, it is all.

    Students who omit one item tend to omit others too. A design keeps items apart, or deals everyone as many.
    """
    answered, is_listed = (table[answered.any(1)].astype(np.float32) for table in (answered, is_listed))
    counts, blank = answered.sum(1), is_listed - answered
    is_dealt = _are_kept_apart(answered, is_listed) | _are_kept_apart(blank, is_listed)
    is_rest_answered = answered[:, ~is_dealt].sum() >= _NEARLY_COMPLETE * is_listed[:, ~is_dealt].sum()
    if is_dealt.any() and is_dealt.mean() < _MOST_CHOSEN and is_rest_answered:
        return is_dealt
    are_dealt_as_many = (
        len(counts) >= _LEAST_EXPECTED_TOGETHER and not np.ptp(counts) and np.ptp(answered, axis=0).any()
    )
    return np.full(len(is_dealt), is_dealt.any() or are_dealt_as_many)


def _are_kept_apart(flags: np.ndarray, is_listed: np.ndarray) -> np.ndarray:
    """For each item: is there another with which it is flagged far less often than chance would have it?"""
    together, beside = flags.T @ flags, flags.T @ is_listed
    expected = beside * beside.T / np.maximum(is_listed.T @ is_listed, 1)
    # Allowing for the number of pairs, so that chance alone keeps none apart.
    least = _LEAST_EXPECTED_TOGETHER + 3.5 * np.log(len(expected))
    return ((expected >= least) & (together < 0.15 * expected)).any(1)
