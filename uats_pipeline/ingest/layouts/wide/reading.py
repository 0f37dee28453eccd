"""A table with one row per student, brought to one row per student and item."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from uats_pipeline.errors import UatsError, listed
from uats_pipeline.ingest import limits
from uats_pipeline.ingest.cleaning.cells import labels
from uats_pipeline.ingest.cleaning.rows import Fate, SourceRows
from uats_pipeline.ingest.cleaning.scoring import are_same_options
from uats_pipeline.ingest.cleaning.times import read_seconds
from uats_pipeline.ingest.layouts.header import HeadedTable
from uats_pipeline.ingest.layouts.item_table import ItemTable
from uats_pipeline.ingest.layouts.names import unit_in_name
from uats_pipeline.ingest.layouts.wide.columns import WideColumns, classify
from uats_pipeline.ingest.layouts.wide.exports import export_of
from uats_pipeline.ingest.layouts.wide.marking import mark_codes, stated_maxima
from uats_pipeline.ingest.layouts.wide.sheet import Sheet
from uats_pipeline.ingest.layouts.wide.spans import Span
from uats_pipeline.ingest.layouts.wide.students import later_attempts
from uats_pipeline.ingest.layouts.wide.versions import Versions, find_versions, must_stay_apart, require_separable
from uats_pipeline.ingest.settings import ReadSettings

WIDE_SHEET = "wide sheet"


@dataclass(frozen=True)
class WideSheet:
    """`item_ids` are in the sheet's order. `key` is there if one of its rows is the answer key.

    `is_split` says that each of its `versions` has items of its own.
    """

    rows: SourceRows
    item_ids: list[str]
    key: ItemTable | None
    has_student_ids: bool
    versions: Versions
    is_split: bool

    def drop_letters(self) -> None:
        """Once the rows are scored. Letters that mean different options must not be counted together."""
        if self.versions.letters and "option" in self.rows.frame:
            options = self.rows.labels("option")
            options = options.set_categories(options.categories.union([""])).copy()
            options[self.rows.labels("item").isin(list(self.versions.letters))] = ""
            self.rows.frame["option"] = options
            self.rows.remarks.append("the keys' letters differ between students, so the chosen letters are not kept")


def read_wide(
    table: HeadedTable, described: pd.DataFrame, keys: list[str], settings: ReadSettings, *, split: bool = False
) -> WideSheet:
    """`keys` has those of an item table with no ids. `split` says that other sheets hold other versions."""
    sheet = Sheet.read(table, settings.missing_codes)
    columns = classify(sheet, described, keys, settings)
    items, checksum, item_ids = columns.checksum.items, columns.checksum, _item_ids(columns, described)
    outcomes = np.array([mark_codes(columns.body, span) for span in items])
    sheet, students = _every_row(sheet, columns, outcomes, settings)
    versions = find_versions(columns, item_ids, settings)
    split = split or must_stay_apart([versions]) or bool(described.index.isin(versions.ids(item_ids)).any())
    version = np.zeros(len(students), int)
    if split:
        require_separable(versions, columns, item_ids)
        item_ids, version = versions.ids(item_ids), versions.positions(sheet)

    def cells(codes_of: Callable[[Span], np.ndarray | None]) -> pd.Categorical:
        nothing = np.full(len(sheet.rows), -1, sheet.codes.dtype)
        return sheet.cells(
            np.array([nothing if (codes := codes_of(span)) is None else codes for span in items]).T.ravel()
        )

    width, item = len(items), pd.Categorical(item_ids)
    frame = pd.DataFrame(
        {
            "row": sheet.rows.repeat(width),
            "fate": sheet.fates.repeat(width),
            "student": pd.Categorical(students).repeat(width),
            "item": pd.Categorical.from_codes(item.codes.reshape(-1, width)[version].ravel(), item.categories),
            "outcome": cells(lambda span: mark_codes(sheet, span)),
        }
    )
    rows = SourceRows(table.name, WIDE_SHEET, frame, outcome_column=None, may_hold_options=True)
    rows.matches_totals, rows.fault, rows.about_students = checksum.is_met, checksum.fault, columns.students.notes
    rows.remarks += filter(None, [checksum.remark])
    if columns.group is not None:
        frame["group"] = sheet.cells(sheet.codes[columns.group]).repeat(width)
    if any(span.marks and span.answer is not None for span in items):
        frame["option"] = cells(
            lambda span: sheet.codes[span.answer] if span.marks and span.answer is not None else None
        )
    if any(span.key is not None and not span.marks for span in items):
        frame["key"] = cells(lambda span: None if span.marks or span.key is None else sheet.codes[span.key])
    if any(span.marks for span in items) or columns.special.maxima is not None or checksum.total:
        frame["maximum"] = (
            _maxima_by_version(sheet, columns, rows, versions, described.reindex(item_ids, columns=["max_score"]))
            if split
            else _maxima(sheet, columns, rows)
        ).ravel()
    if settings.columns.response_time != "none" and any(span.time is not None for span in items):
        frame["seconds"] = _seconds(sheet, items, settings, rows).ravel()
    answered = sheet.values.is_filled[outcomes]
    if split:
        of_student = versions.positions(columns.body)
        answered = np.concatenate([answered & (of_student == each) for each in range(len(versions.names))])
        rows.remarks.append(
            f"each version in '{versions.column}' has its own items, since a column may be a different question in "
            f"each. {versions.how_to_pool()}"
        )
    _describe(rows, columns, item_ids, answered)

    key = None
    if columns.special.key is not None and not split:
        written = [None if span.marks else columns.marking.keys.get(span.outcome) for span in items]
        key = ItemTable(table.name, pd.DataFrame({"item_id": item_ids, "key": pd.array(written, dtype=str)}))
        if columns.marking.maxima:
            key.rows["max_score"] = [columns.marking.maxima.get(span.outcome, np.nan) for span in items]
    return WideSheet(rows, item_ids, key, bool(columns.students.source), versions, split)


def _every_row(
    sheet: Sheet, columns: WideColumns, outcomes: np.ndarray, settings: ReadSettings
) -> tuple[Sheet, pd.Series]:
    """The sheet with each row's fate, and each row's student. An empty row is one only if students are numbered."""
    body, ids, is_special = columns.body, columns.students.ids, columns.special.flags
    if columns.frequency is not None:
        counts = np.nan_to_num(body.numbers(columns.frequency))
        limits.refuse_past(limits.MAX_ROWS, int(counts.sum()) * len(outcomes), "cells", sheet.table.name)
        repeated = body.of_rows(np.arange(len(counts)).repeat(counts.astype(int)))
        return repeated, pd.Series(np.arange(len(repeated.rows)) + 1).astype(str)
    students = pd.Series("", range(len(sheet.rows)), dtype=str)
    students[~is_special] = ids.to_numpy()
    sheet.fates[np.flatnonzero(~is_special)[later_attempts(body, ids, outcomes, settings)]] = Fate.OTHER_ATTEMPT
    sheet.fates[is_special] = Fate.SUMMARY
    is_kept = sheet.has_text | (students != "").to_numpy()
    return sheet.of_rows(is_kept), students[is_kept]


def _item_ids(columns: WideColumns, described: pd.DataFrame) -> list[str]:
    table, items = columns.body.table, columns.checksum.items
    if not table.has_header:
        numbers = [str(place) for place in range(1, len(items) + 1)]
        # With no header, an item table of the right length can only be in the sheet's order.
        return (
            list(described.index) if len(described) == len(items) and set(described.index) != set(numbers) else numbers
        )
    pattern, item_ids, uses = export_of(table).item_id, [], Counter[str]()
    for span, name in zip(items, labels(pa.chunked_array([[span.name for span in items]])), strict=True):
        name = found[1] if pattern and (found := re.match(pattern, name)) else name
        name = columns.marking.listed.get(span.outcome, name)
        uses[name] += 1
        if uses[name] > 1 and len(span.columns) == 1:
            count = sum(other.name == span.name for other in items)
            raise UatsError(f"{table.name} has {count} columns named '{name}'. Give each item its own name.")
        # A form may put one wording, such as "Choose one", above several questions.
        item_ids.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return item_ids


def _maxima(sheet: Sheet, columns: WideColumns, rows: SourceRows) -> np.ndarray:
    """(rows, items). Where marks stand beside answers and nothing states a maximum, it is the highest one given.

    That is trusted only as far as a key or the totals vouch for it, since a code such as 9 would pass for one.
    """
    body, marking, checksum = columns.body, columns.marking, columns.checksum
    maxima = np.array([stated_maxima(sheet, span) for span in checksum.items]).T
    highest = np.array(
        [np.fmax.reduce(body.values.numbers[mark_codes(body, span)], initial=0) for span in checksum.items]
    )
    usual = float(pd.Series(highest[highest > 0]).mode().max()) if highest.any() else 1.0
    is_whole_test = checksum.is_met and checksum.total is not None and checksum.total.maximum == highest.sum()
    guessed = False
    for index, span in enumerate(checksum.items):
        maximum = marking.maxima.get(span.outcome, np.nan)
        if np.isnan(maximum) and np.isnan(maxima[:, index]).all() and (span.marks or is_whole_test):
            if full := _mark_for_the_key(body, span):
                maximum = full
            elif is_whole_test or (checksum.is_met and (span.answer, span.bare) != (None, None)):
                maximum = highest[index] if highest[index] >= 1 or is_whole_test else usual
                guessed |= not is_whole_test
            else:
                maximum = marking.default_maximum
        is_key_applied = not span.marks and bool(
            span.outcome in marking.keys or span.key is not None or marking.by_position
        )
        maxima[np.isnan(maxima[:, index]), index] = np.nan if is_key_applied else maximum or usual
    if guessed and (highest != 1).any():
        rows.remarks.append(
            "no maxima are stated, so each is the item's highest mark. If not, give them in an item table"
        )
    return maxima


def _maxima_by_version(
    sheet: Sheet, columns: WideColumns, rows: SourceRows, versions: Versions, about: pd.DataFrame
) -> np.ndarray:
    """A question's worth moves with it. `about` has the item table's `max_score`, version by version."""
    items, of_row, of_student = columns.checksum.items, versions.positions(sheet), versions.positions(columns.body)
    maxima = np.empty((len(sheet.rows), len(items)))
    for version, worth in enumerate(about["max_score"].to_numpy(float).reshape(-1, len(items))):
        stated = {span.outcome: most for span, most in zip(items, worth, strict=True) if most > 0}
        marking = replace(columns.marking, maxima=stated | columns.marking.maxima)
        own = replace(columns, body=columns.body.of_rows(of_student == version), marking=marking)
        maxima[of_row == version] = _maxima(sheet.of_rows(of_row == version), own, rows)
    rows.remarks[:] = dict.fromkeys(rows.remarks)
    return maxima


def _mark_for_the_key(body: Sheet, span: Span) -> float:
    """0 if nobody gave it, or there is no key."""
    if span.key is None or span.answer is None:
        return 0.0
    is_right = are_same_options(body.cells(body.codes[span.answer]), body.cells(body.codes[span.key])) == 1
    return float(np.fmax.reduce(body.values.numbers[mark_codes(body, span)][is_right], initial=0))


def _seconds(sheet: Sheet, items: list[Span], settings: ReadSettings, rows: SourceRows) -> np.ndarray:
    timed = {index: span.time for index, span in enumerate(items) if span.time is not None}
    text = sheet.text_column(list(timed.values()))
    values, is_assumed = read_seconds(text, settings.time_unit or unit_in_name(text.name))
    if is_assumed:
        rows.remarks.append(f"'{text.name}' and its like state no unit and were read as seconds; if not, set time_unit")
    seconds = np.full((len(sheet.rows), len(items)), np.nan)
    seconds[:, list(timed)] = values.reshape(len(sheet.rows), -1)
    return seconds


def _describe(rows: SourceRows, columns: WideColumns, item_ids: list[str], answered: np.ndarray) -> None:
    body, students = columns.body, "numbered by row, with no id column"
    if columns.frequency is not None:
        students = f"as many of each pattern as '{body.label(columns.frequency)}' says"
    elif columns.students.source:
        students = f"by {columns.students.source}"
    span = " to ".join(dict.fromkeys(f"'{name[:30]}'" for name in (item_ids[0], item_ids[-1])))
    rows.understood = (
        f"students {students}; {len(item_ids):,} items, {span if body.table.has_header else 'numbered by column'}"
    )
    if unanswered := [name for name, flags in zip(item_ids, answered, strict=True) if not flags.any()]:
        rows.remarks.append(f"unanswered: {listed(unanswered)}")
    if columns.left_out:
        rows.remarks.append(f"not taken for items: {listed(body.label(column)[:30] for column in columns.left_out)}")
