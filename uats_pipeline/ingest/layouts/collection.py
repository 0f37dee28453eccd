"""Sort a source's tables into responses, item tables and metadata, and bring the responses to scored rows."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from uats_pipeline.errors import UatsError, listed
from uats_pipeline.ingest.cleaning.rows import Fate, SourceRows
from uats_pipeline.ingest.cleaning.scoring import score
from uats_pipeline.ingest.formats.tables import Table
from uats_pipeline.ingest.layouts import nips_edu
from uats_pipeline.ingest.layouts.header import HeadedTable, UnrecognisedTable, find_header
from uats_pipeline.ingest.layouts.item_table import ItemTable, combine, is_item_table, read_item_table, text_frame
from uats_pipeline.ingest.layouts.long_layouts import (
    long_roles,
    require_one_id_scheme,
    skill_model_columns,
    unknown_column,
)
from uats_pipeline.ingest.layouts.long_log import ONE_STUDENT, read_long
from uats_pipeline.ingest.layouts.names import best_columns, words
from uats_pipeline.ingest.layouts.response_strings import with_strings_split
from uats_pipeline.ingest.layouts.wide.reading import WideSheet, read_wide
from uats_pipeline.ingest.layouts.wide.versions import have_mixed_letters, must_stay_apart
from uats_pipeline.ingest.log import SOURCE_COLUMNS
from uats_pipeline.ingest.settings import ReadSettings

_NOT_READ = "not read"


class Collection:
    def __init__(self, settings: ReadSettings) -> None:
        self._settings = settings
        self._candidates: list[tuple[HeadedTable, bool]] = []
        self._item_tables: list[ItemTable] = []
        self._skill_names: dict[str, str] = {}
        self._metadata = nips_edu.Metadata()
        self._sources: list[tuple[str, ...]] = []
        self._passed_over: list[UnrecognisedTable] = []

    def add(self, table: Table, *, as_items: bool, may_be_notes: bool) -> None:
        """Take in a table. One that `may_be_notes` is passed over, with a remark, if it is not recognised."""
        try:
            # Notes may hold a list of numbers, which would pass for answers.
            may_hold_strings = not may_be_notes or "key" in words(table.name)
            headed = find_header(with_strings_split(table) if may_hold_strings else table, self._settings.columns)
            if kind := nips_edu.metadata_kind(headed):
                self._metadata.tables[kind] = headed
                self._record(headed, f"NIPS-EDU {kind} metadata")
            elif headed.has("No.", "Skill Names"):
                self._skill_names |= {
                    number: name.rstrip(",.") for number, name in text_frame(headed).to_numpy()[:, :2]
                }
                self._record(headed, "skill names")
            elif (as_items and not may_be_notes) or is_item_table(headed, self._settings):
                self._item_tables.append(read_item_table(headed, self._settings))
                self._record(headed, "item table")
            elif as_items:
                raise UnrecognisedTable(f"{table.name} has no item column.")
            else:
                self._candidates.append((headed, may_be_notes))
        except UnrecognisedTable as error:
            self._pass_over(table.name, error, may_be_notes)

    def leave_out(self, name: str, reason: str) -> None:
        self._sources.append((name, _NOT_READ, "", reason, ""))

    def sources(self) -> pd.DataFrame:
        return pd.DataFrame(self._sources, columns=SOURCE_COLUMNS)

    def read(self) -> tuple[list[SourceRows], pd.DataFrame]:
        """The scored rows of each table of responses, and what the item tables say, by item id."""
        tables = [table.with_skill_names(self._skill_names) for table in self._item_tables]
        with_ids = [table for table in tables if not table.by_position]
        described = combine(with_ids)
        keys: list[str] = next(
            (each.rows["key"].fillna("").tolist() for each in tables if each.by_position and "key" in each.rows), []
        )

        parts: list[tuple[HeadedTable, SourceRows]] = []
        sheets: list[WideSheet] = []
        for table, may_be_notes in self._candidates:
            try:
                if (rows := self._read_long(table, described)) is None:
                    sheets.append(read_wide(table, described, keys, self._settings))
                    rows = sheets[-1].rows
                parts.append((table, rows))
            except UnrecognisedTable as error:
                self._pass_over(table.name, error, may_be_notes and not _is_like_responses(table, parts))
        if not parts:
            raise self._nothing_to_read()

        self._split_versions(parts, sheets, described, keys)
        _name_lone_students(parts)
        all_rows = [rows for _, rows in parts]
        require_one_id_scheme(all_rows)
        with_ids += self._metadata.item_tables(all_rows)
        described = combine(with_ids + _tables_from_sheets(tables, sheets))
        if len(parts) > 1:
            _keep_numbered_students_apart(sheets)
        lone = Counter[tuple[str, str, str]]()
        for rows in all_rows:
            score(rows, described, self._settings)
        pooled = [sheet for sheet in sheets if not sheet.is_split]
        if have_mixed_letters([sheet.versions for sheet in pooled]):
            for sheet in pooled:
                sheet.drop_letters()
        for table, rows in parts:
            rows.understood += _describe_maxima(rows)
            if rows.layout.startswith(ONE_STUDENT) and len(parts) > 1:
                lone[rows.layout, table.table.encoding, rows.understood] += 1
            else:
                self._record(table, rows.layout, [rows.understood, *rows.remarks], rows.about_students)
        # Their names are students' ids, and there may be thousands.
        self._sources += [(f"{count:,} files", *how, "") for how, count in lone.items()]
        _require_shared_items(with_ids, all_rows)
        return all_rows, described

    def _split_versions(
        self,
        parts: list[tuple[HeadedTable, SourceRows]],
        sheets: list[WideSheet],
        described: pd.DataFrame,
        keys: list[str],
    ) -> None:
        """Each class may have a file and a version of its own, which no one sheet shows."""
        if not must_stay_apart([sheet.versions for sheet in sheets]):
            return
        places = {id(rows): place for place, (_, rows) in enumerate(parts)}
        for index, sheet in enumerate(sheets):
            if sheet.versions.names and not sheet.is_split:
                table = parts[place := places[id(sheet.rows)]][0]
                sheets[index] = read_wide(table, described, keys, self._settings, split=True)
                parts[place] = table, sheets[index].rows

    def _read_long(self, table: HeadedTable, described: pd.DataFrame) -> SourceRows | None:
        columns = self._settings.columns
        if self._metadata.gives_group(self._settings):
            columns = columns.model_copy(update={"group": "none"})
        # In a sheet, an item may be called `task` or `question`, and each item may have a column `ItemID`.
        named = [table.names[column] for column in best_columns("item", table.names)]
        if not columns.item and (any(name in described.index for name in named) or len(named) > len(set(named)) + 1):
            return None
        if skill_columns := skill_model_columns(table, columns.skill):
            columns = columns.model_copy(update={"skill": "none"})
        roles = long_roles(table, columns)
        if roles is None:
            return None
        if "order" in roles or "answer" not in self._metadata.tables:
            roles.pop("answer_id", None)
        rows = read_long(table, roles, skill_columns, self._settings)
        self._metadata.attach(rows, self._settings)
        return rows

    def _record(
        self, table: HeadedTable, read_as: str, remarks: Sequence[str] = (), private: Sequence[str] = ()
    ) -> None:
        titles = [f"{table.title_rows} row(s) above the table were skipped"] if table.title_rows else []
        lines = [*remarks[:1], "; ".join([*remarks[1:], *titles])]
        self._sources.append(
            (table.name, read_as, table.table.encoding, "\n".join(filter(None, lines)), "; ".join(private))
        )

    def _pass_over(self, name: str, error: UnrecognisedTable, may_be_notes: bool) -> None:
        if not may_be_notes:
            raise error
        self._passed_over.append(error)
        self.leave_out(name, "neither responses nor items")

    def _nothing_to_read(self) -> UatsError:
        if self._passed_over:
            return max(self._passed_over, key=lambda error: len(str(error)))
        found = listed(f"{name} ({read_as})" for name, read_as, *_ in self._sources)
        return UatsError(f"No responses were found, only: {found}. If one holds responses, set columns.student.")


def may_be_notes(name: str, *, was_named: bool, tables_in_file: int) -> bool:
    """A workbook's other sheets and a folder's .txt and .json files are often notes. A folder's CSV is not."""
    return tables_in_file > 1 or (not was_named and Path(name).suffix.lower() in (".txt", ".json"))


def _describe_maxima(rows: SourceRows) -> str:
    maxima = rows.frame["maximum"][rows.frame["fate"] == Fate.KEPT].dropna() if "maximum" in rows.frame else []
    low, high = (maxima.min(), maxima.max()) if len(maxima) else (1, 1)  # type: ignore[union-attr]
    return f"; each item out of {low:g}" if low == high else f"; items out of {low:g} to {high:g}"


def _is_like_responses(table: HeadedTable, parts: list[tuple[HeadedTable, SourceRows]]) -> bool:
    return any(table.has_header and table.names == other.names and table.sample(0) for other, _ in parts)


def _tables_from_sheets(tables: list[ItemTable], sheets: list[WideSheet]) -> list[ItemTable]:
    """The keys written in the sheets, and the item tables that follow a sheet's column order."""
    found = [sheet.key for sheet in sheets if sheet.key]
    for table in (table for table in tables if table.by_position):
        if not sheets:
            raise UatsError(
                f"{table.name} has no item ids, so it cannot be matched to a long log. Add an item_id column."
            )
        found += [table.for_items(sheet.item_ids, sheet.rows.file) for sheet in sheets]
    return found


def _name_lone_students(parts: list[tuple[HeadedTable, SourceRows]]) -> None:
    """Each is known by their file's name, with its folder only if names repeat. Beside other logs, it is no student."""
    lone = [(table, rows) for table, rows in parts if rows.layout == ONE_STUDENT]
    if lone and len(lone) < len(parts):
        raise unknown_column(lone[0][0], "student")
    names = [Path(rows.labels("student").categories[0]).name for _, rows in lone]
    for name, (_, rows) in zip(names, lone, strict=True) if len(set(names)) == len(names) else ():
        rows.frame["student"] = rows.labels("student").rename_categories([name])


def _keep_numbered_students_apart(sheets: list[WideSheet]) -> None:
    for sheet in sheets:
        if not sheet.has_student_ids:
            student = sheet.rows.labels("student")
            sheet.rows.frame["student"] = student.rename_categories(f"{sheet.rows.file}:" + student.categories)


def _require_shared_items(tables: list[ItemTable], parts: list[SourceRows]) -> None:
    logged = [rows.labels("item").categories for rows in parts if len(rows.frame)]
    for table in tables:
        if logged and not any(table.rows["item_id"].isin(item_ids).any() for item_ids in logged):
            raise UatsError(
                f"{table.name} shares no item with the responses. It lists {listed(table.rows['item_id'], 3)}, and "
                f"the responses have {listed(logged[0], 3)}. Write the ids the same way in both."
            )
