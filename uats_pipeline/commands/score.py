"""`uats score`: abilities for new students, from a release."""

from pathlib import Path
from typing import Literal

import pandas as pd

from uats_pipeline.base.checks import require
from uats_pipeline.base.encoding import encode
from uats_pipeline.base.files import write_files
from uats_pipeline.commands.terminal import say, shown_path
from uats_pipeline.errors import UatsError, listed
from uats_pipeline.ingest.checks import check_log
from uats_pipeline.ingest.cleaning.rows import REASONS, Fate
from uats_pipeline.ingest.layouts.wide.reading import WIDE_SHEET
from uats_pipeline.ingest.log import ResponseLog
from uats_pipeline.ingest.reader import read_unchecked
from uats_pipeline.ingest.settings import ReadSettings
from uats_pipeline.ingest.sources.locations import file_name
from uats_pipeline.project.folder import Project
from uats_pipeline.project.settings.yaml_files import apply_assignment
from uats_pipeline.project.store.lineage import item_table_of
from uats_pipeline.project.store.stamps import Store
from uats_pipeline.release.release import CAT, load_release
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.reports.wording import describe_miskeyed

_ROWS_SHOWN = 10
_COLUMNS_SHOWN = [
    "student_id",
    "ability",
    "standard_error",
    "scaled_score",
    "percentile",
    "pass_probability",
    "passed",
    "responses",
    "status",
]


def score(
    project: Project,
    name: str,
    file: str,
    items: str | None,
    output: Path | None,
    version: str | None,
    assignments: list[str],
    resources: str,
    *,
    with_mastery: bool = False,
) -> None:
    """The file is read by the rules that the release's own log was, and marked against that release's own key."""
    store = project.stored(name, resources)
    number = Shelf(store.folder).resolve(version)
    release = load_release(str(store.folder), number)
    target = output or store.folder / "scores" / f"{Path(file_name(file)).stem.removesuffix('.csv')}.csv"
    if target.suffix.lower() not in (".csv", ".parquet") or (output and output.resolve() == Path(file).resolve()):
        raise UatsError("--output must name a .csv or .parquet file, other than the one to score.")
    rules = {key: value for key, value in release.manifest["settings"].items() if key in ReadSettings.model_fields}
    rules |= {"sha256": [], "sheet": None}
    for assignment in assignments:
        apply_assignment(rules, assignment)
    given = {assignment.partition("=")[0].strip() for assignment in assignments}
    # Only an `attempt` that someone chose says that rows under one name are one student's.
    settings = ReadSettings.parse(
        {key: rule for key, rule in rules.items() if key in given or (key, rule) != ("attempt", "first")}, "--set"
    )
    # Blanks are read as blanks in any case, so that they can be counted.
    reading = settings.model_copy(update={"blank": "missing"})
    log = read_unchecked(file, items or _marking(store, number), reading, Path.cwd())
    require(check_log(log, settings.max_unreadable_share))
    if "attempt" not in given:
        _refuse_namesakes(log)
    blanks: Literal["omitted", "not shown"] | None
    blanks = "omitted" if settings.blank == "wrong" else "not shown" if "blank" in given else None
    table = release.score(log, blanks=blanks)
    if not table["responses"].any():
        raise UatsError(
            f"No item of {file_name(file)} ({listed(log.responses['item_id'].unique(), 3)}) is in the release "
            f"({listed(release.item_ids, 3)}). Use the same item ids."
        )
    further = (
        {"Skills": release.skill_scores(log, blanks=blanks)} if release.bank.items["skills"].map(len).any() else {}
    )
    further |= {"Mastery": release.mastery(log)} if with_mastery else {}
    paths = {title: target.with_name(f"{target.stem}.{title.lower()}{target.suffix}") for title in further}
    tables = {target: table} | {paths[title]: each for title, each in further.items()}
    write_files({path: encode(path.name.lower(), each) for path, each in tables.items()})

    say(table.filter(_COLUMNS_SHOWN).head(_ROWS_SHOWN).to_string(index=False, float_format="%.3f", na_rep=""))
    say(f"\n{len(table):,} students, {table['ability'].isna().sum():,} with no data, scored with release {number}.")
    for note in filter(None, log.sources["about_students"]):
        say(f"Students {note}.")
    if "passed" in table:
        say(f"{table['passed'].sum():,} passed, at {release.plan['adaptive'][CAT]['passing']['marks']:g} marks.")
    if "Skills" in further and not further["Skills"]["adds_to_total"].any():
        say("No skill's score adds anything to the overall one, so report that alone.")
    if len(unusual := table["student_id"][table["unusual"]]):
        say(f"The answers of {listed(unusual)} fit no one ability well, so check those scores before using them.")
    if omitted := table["omitted"].sum():
        say(f"{omitted:,} blanks were taken as omissions from a fixed form, and earn no marks.")
    for entry in log.audit[log.audit["kind"] == "set aside"].itertuples():
        say(f"{entry.rows:,} set aside: {entry.reason} (first: {entry.example})")
    if outside := sorted(set(log.responses["item_id"].unique()) - set(release.item_ids)):
        say(f"{table['ignored'].sum():,} responses were to items that are not live in the release: {listed(outside)}.")
    if miskeyed := [item_id for item_id in release.manifest["left_out"] if item_id in outside]:
        say(f"{describe_miskeyed(miskeyed)}. Correct the key and run again, or keep scoring without.")
    for title, path in ({"Scores": target} | paths).items():
        say(f"{title}: {shown_path(path)}")


def _refuse_namesakes(log: ResponseLog) -> None:
    """A sheet's second row for one id may be a resit, or another pupil, who would get no score of their own."""
    sheets = log.sources["file"][log.sources["read_as"].str.startswith(WIDE_SHEET)]
    repeats = log.set_aside[
        (log.set_aside["reason"] == REASONS[Fate.OTHER_ATTEMPT]) & log.set_aside["file"].isin(sheets)
    ]
    if len(repeats):
        raise UatsError(
            f"More than one row has the same student: {listed(repeats['student_id'].unique())} (first: "
            f"{repeats['file'].iloc[0]}, row {repeats['row'].iloc[0]}). Give namesakes different ids. If the rows are "
            "one student's attempts, add --set attempt=first or attempt=last."
        )


def _marking(store: Store, release: str) -> pd.DataFrame | None:
    """The release's item table, if it says how to mark answers."""
    if (items := item_table_of(store, release)) is None:
        return None
    columns = [name for name in ("key", "max_score") if name in items]
    return items[["item_id", *columns]] if columns else None
