"""Versions of a form, in which one column may be a different question for different students."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from uats_pipeline.errors import UatsError, listed
from uats_pipeline.ingest.cleaning.cells import canonical, option
from uats_pipeline.ingest.layouts.names import plain
from uats_pipeline.ingest.layouts.wide.columns import WideColumns
from uats_pipeline.ingest.layouts.wide.marking import mark_codes
from uats_pipeline.ingest.layouts.wide.sheet import Sheet
from uats_pipeline.ingest.settings import ReadSettings

_SURE_NAME = re.compile(r"(key|answerkey|test|exam|quiz|form|paper|booklet)?version(id|no|number|code)?")
# A form may be a class, and a version a browser's, so these count only if the keys differ.
_POSSIBLE_NAME = re.compile(r".*version|(test|exam)?(form|booklet|variant)(id|no|number|code)?")
_NUMBERED = re.compile(r"\D{0,12}\d[\d.]*\D{0,3}")
_LETTERS = "[A-Ja-j]{1,5}"
_MOST_VERSIONS = 26


@dataclass(frozen=True)
class Versions:
    """What a sheet shows of its versions.

    Attributes:
        column: The header of the column that names them.
        of_row: The version of each student who answered, by row number. A blank cell is "".
        keys: Each version's keys, by item id, as far as the sheet gives them or its totals bear them out.
        are_places: The ids are only places on the form, so that nothing but equal keys shows them to be one question.
        letters: The distinct keys of each item whose options are letters.
    """

    column: str = ""
    of_row: pd.Series = field(default_factory=lambda: pd.Series(dtype=str))
    keys: dict[str, dict[str, str]] = field(default_factory=dict)
    are_places: bool = False
    letters: dict[str, set[str]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return sorted(self.keys)

    def positions(self, sheet: Sheet) -> np.ndarray:
        """Each row's place in `names`. A row with no answers goes with the first."""
        return pd.Index(self.names).get_indexer(self.of_row.reindex(sheet.rows)).clip(0)

    def ids(self, item_ids: list[str]) -> list[str]:
        """Version by version."""
        return [f"{item} ({f'version {name}' if name else 'no version'})" for name in self.names for item in item_ids]

    def how_to_pool(self) -> str:
        return f"If every version has the same questions in the same columns, list '{self.column}' in ignore_columns"


def find_versions(columns: WideColumns, item_ids: list[str], settings: ReadSettings) -> Versions:
    body, items = columns.body, columns.checksum.items
    used = {column for span in items for column in span.columns}
    named = [
        column
        for pattern in (_SURE_NAME, _POSSIBLE_NAME)
        for column, name in enumerate(body.names)
        if pattern.fullmatch(plain(name)) and column not in used
    ]
    key_columns = {item: span.key for item, span in zip(item_ids, items, strict=True) if span.key is not None}
    if not named and not key_columns:
        return Versions()
    body = body.of_rows(np.any([body.values.is_filled[mark_codes(body, span)] for span in items], axis=0))
    keys = pd.DataFrame({item: _spelled(body, column) for item, column in key_columns.items()}, body.rows)
    letters = keys[[item for item in keys if pd.Series(keys[item].dropna().unique()).str.fullmatch(_LETTERS).all()]]
    distinct = {item: set(letters[item].dropna().unique()) for item in letters}

    ignored = {body.table.named(name) for name in settings.ignore_columns}
    for column in (column for column in dict.fromkeys(named) if column not in ignored and body.distinct(column)):
        of_row = _labels(body, column, keys)
        own = {name: _usual_keys(rows) for name, rows in keys.groupby(of_row)} if key_columns else {}
        if not key_columns and columns.checksum.is_met and (columns.marking.keys or columns.marking.by_position):
            own = {name: dict.fromkeys(item_ids, "") for name in of_row.unique()}
        own = {name: own.get(name, {}) for name in of_row.unique()}
        is_sure = bool(_SURE_NAME.fullmatch(plain(body.names[column])))
        are_places = is_sure and np.mean([bool(_NUMBERED.fullmatch(item)) for item in item_ids]) > 0.5
        found = Versions(body.label(column), of_row, own, bool(are_places), distinct)
        if is_sure or must_stay_apart([found]):
            return found
    if any(len(own) > 1 for own in distinct.values()) and ignored.isdisjoint(named):
        _refuse_unnamed_versions(body, letters)
    return Versions(letters=distinct)


def must_stay_apart(sheets: list[Versions]) -> bool:
    """Keys that differ cannot tell moved questions from moved options, and one that agrees may do so by chance."""
    if len({name for sheet in sheets for name in sheet.keys}) < 2:
        return False
    keys = pd.DataFrame([own for sheet in sheets for own in sheet.keys.values()])
    is_unknown = any(sheet.are_places and not all(sheet.keys.values()) for sheet in sheets)
    return is_unknown or bool((keys.mask(keys == "").nunique() > 1).any())


def have_mixed_letters(sheets: list[Versions]) -> bool:
    """Where one key moved, the wrong options may have moved under the other keys too."""
    keys = {(item, key) for sheet in sheets for item, own in sheet.letters.items() for key in own}
    return len(keys) > len({item for item, _ in keys})


def require_separable(versions: Versions, columns: WideColumns, item_ids: list[str]) -> None:
    """What describes a column cannot be given to each version's question in it."""
    name, marking = columns.body.table.name, columns.marking
    if len(versions.names) > _MOST_VERSIONS:
        raise UatsError(
            f"{name} has {len(versions.names):,} versions in '{versions.column}', which are too many to give each its "
            f"own items. {versions.how_to_pool()}. Otherwise, export a long log with each question's own id."
        )
    if marking.listed or marking.keys or marking.by_position:
        raise UatsError(
            f"{name}: '{versions.column}' shows that the test has several versions, so '{item_ids[0]}' may be a "
            "different question in each, but the key or the item table describes only one. Give an item table "
            f"(--items) with ids such as {listed(map(repr, versions.ids(item_ids[:1])), 2)} instead. "
            f"{versions.how_to_pool()}."
        )


def _spelled(body: Sheet, column: int) -> np.ndarray:
    codes, distinct = pd.factorize(body.codes[column])
    texts = [option(body.values.texts[code]) if body.values.is_filled[code] else None for code in distinct]
    return np.array(texts, dtype=object)[codes]


def _usual_keys(rows: pd.DataFrame) -> dict[str, str]:
    """A key that varies within a version, as a calculated question's does, says nothing of the version."""
    return {item: own[0] for item in rows if len(own := rows[item].dropna().unique()) == 1}


def _labels(body: Sheet, column: int, keys: pd.DataFrame) -> pd.Series:
    """A paper with no version was marked against some version's key, and belongs with that one."""
    texts = body.texts(column).where(body.is_filled(column), "").set_axis(body.rows)
    labels = texts.map({text: canonical(text).upper() for text in texts.unique()})
    if (labels == "").any() and len(keys.columns):
        same_keys = keys.groupby(list(keys), dropna=False).ngroup()
        labels = labels.mask(labels == "", labels.mask(labels == "").groupby(same_keys).transform("first").fillna(""))
    return labels


def _refuse_unnamed_versions(body: Sheet, letters: pd.DataFrame) -> None:
    """A few keys that whole groups share are versions. A key for each student is a platform's shuffled options."""
    distinct = letters.dropna(axis=1, how="all").dropna().drop_duplicates()
    if 1 < len(distinct) <= min(len(letters) / 2, _MOST_VERSIONS):
        raise UatsError(
            f"{body.table.name}: rows {distinct.index[0]} and {distinct.index[1]} have different keys, so the test "
            "has several versions, but no column says who took which. Add a column called Version. If every version "
            "has the same questions in the same columns, also list it in ignore_columns."
        )
