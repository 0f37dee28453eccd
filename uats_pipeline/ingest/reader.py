"""Files, URLs or a DataFrame in; a response log out."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from uats_pipeline.base.checks import require
from uats_pipeline.ingest.checks import check_log
from uats_pipeline.ingest.cleaning.assembly import assemble
from uats_pipeline.ingest.formats.opening import frame_table, open_tables
from uats_pipeline.ingest.layouts.collection import Collection, may_be_notes
from uats_pipeline.ingest.layouts.nips_edu import files_left_out
from uats_pipeline.ingest.log import ResponseLog
from uats_pipeline.ingest.settings import ReadSettings
from uats_pipeline.ingest.sources.workspace import Workspace

type Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | pd.DataFrame


def read_responses(source: Source, items: Source | None = None, **settings: Any) -> ResponseLog:
    """Read one log, in any layout of `docs/data-formats.md`.

    Args:
        source: A path, folder, glob or URL, a list of them, or a DataFrame.
        items: An item table or a Q-matrix, given in any of the same ways.
        settings: The reading keys of a dataset's file, such as ``columns={"student": "pupil"}``.

    Returns:
        The log, with one row of `responses` for each student and item, and an `audit` of every row that was read.

    Raises:
        UatsError: If the input is ambiguous, or too much of it is unreadable.

    Example:
        >>> log = read_responses("answers.xlsx", items="key.csv", missing_codes=[9])
    """
    checked = ReadSettings.parse(settings, "read_responses")
    log = read_unchecked(source, items, checked, Path.cwd())
    require(check_log(log, checked.max_unreadable_share))
    return log


def read_unchecked(
    source: Source, items: Source | None, settings: ReadSettings, base: Path, maxima: pd.DataFrame | None = None
) -> ResponseLog:
    """The log before `check_log`. Relative paths start at `base`. `maxima` is a further item table."""
    collection = Collection(settings)
    with TemporaryDirectory(prefix="uats-") as folder:
        workspace = Workspace(Path(folder), base)
        _add(collection, workspace, source, settings, as_items=False)
        for table in (each for each in (items, maxima) if each is not None):
            _add(
                collection,
                workspace,
                table,
                settings.model_copy(update={"sha256": [], "sheet": None}),
                as_items=True,
            )
        parts, described = collection.read()
    return assemble(parts, described, collection.sources(), settings)


def _add(
    collection: Collection, workspace: Workspace, source: Source, settings: ReadSettings, *, as_items: bool
) -> None:
    if isinstance(source, pd.DataFrame):
        collection.add(
            frame_table(source, "item DataFrame" if as_items else "DataFrame"),
            as_items=as_items,
            may_be_notes=False,
        )
        return
    locations = [source] if isinstance(source, str | os.PathLike) else source
    files = workspace.gather([os.fspath(location) for location in locations], settings.sha256)
    left_out = files_left_out(files, settings.nips_edu_tasks)
    for file in files:
        if file.name in left_out:
            collection.leave_out(file.name, left_out[file.name])
            continue
        tables, hidden = open_tables(file, workspace, settings)
        for name in hidden:
            collection.leave_out(name, "a hidden sheet; set sheet to read it")
        optional = may_be_notes(file.name, was_named=file.was_named, tables_in_file=len(tables))
        for table in tables:
            collection.add(table, as_items=as_items, may_be_notes=optional)
