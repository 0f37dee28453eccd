"""`uats score`: abilities for new students, from a release."""

from pathlib import Path

import pandas as pd

from uats_pipeline.checks import require
from uats_pipeline.commands.terminal import say, shown_path
from uats_pipeline.encoding import encode
from uats_pipeline.errors import UatsError, listed
from uats_pipeline.files import write_files
from uats_pipeline.ingest.checks import check_log
from uats_pipeline.ingest.locations import file_name
from uats_pipeline.ingest.reader import read_unchecked
from uats_pipeline.ingest.settings import ReadSettings
from uats_pipeline.project.folder import Project
from uats_pipeline.project.step import LOG
from uats_pipeline.project.store import Store
from uats_pipeline.project.yaml_files import apply_assignment
from uats_pipeline.release.release import load_release

_ROWS_SHOWN = 10


def score(
    project: Project,
    name: str,
    file: str,
    output: Path | None,
    version: str | None,
    assignments: list[str],
    resources: str,
) -> None:
    """The file is read by the rules that the release's own log was, and marked against the same key."""
    store = project.stored(name, resources)
    release = load_release(str(store.folder), version)
    target = output or store.folder / "scores" / f"{Path(file_name(file)).stem.removesuffix('.csv')}.csv"
    if target.suffix.lower() not in (".csv", ".parquet") or (output and output.resolve() == Path(file).resolve()):
        raise UatsError("--output must name a .csv or .parquet file, other than the one to score.")
    rules = {key: value for key, value in release.manifest["settings"].items() if key in ReadSettings.model_fields}
    rules |= {"sha256": [], "sheet": None}
    for assignment in assignments:
        apply_assignment(rules, assignment)
    settings = ReadSettings.parse(rules, "--set")
    log = read_unchecked(file, _marking(store), settings, Path.cwd())
    require(check_log(log, settings.max_unreadable_share))
    table = release.score(log)
    if not table["responses"].any():
        raise UatsError(
            f"No item of {file_name(file)} ({listed(log.responses['item_id'].unique(), 3)}) is in the release "
            f"({listed(release.item_ids, 3)}). Use the same item ids."
        )
    write_files({target: encode(target.name, table) if target.suffix.lower() == ".parquet" else _as_csv(table)})
    say(table.head(_ROWS_SHOWN).to_string(index=False, float_format="%.3f", na_rep=""))
    counts = len(table), (table["responses"] == 0).sum(), table["ignored"].sum()
    say("\n{:,} students, {:,} with no data; {:,} responses were to items outside the release.".format(*counts))
    say(f"Scores: {shown_path(target)}")


def _marking(store: Store) -> pd.DataFrame | None:
    """The item table, if it says how to mark answers."""
    items = stored.table("items") if (stored := store.find(LOG)) else pd.DataFrame()
    columns = [name for name in ("key", "max_score") if name in items]
    return items[["item_id", *columns]] if columns else None


def _as_csv(table: pd.DataFrame) -> bytes:
    # A spreadsheet would run an id such as =1+1 as a formula. The apostrophe keeps it text.
    ids = table["student_id"].str.replace(r"^(?=[=+\-@\t\r])", "'", regex=True)
    return table.assign(student_id=ids).to_csv(index=False, float_format="%.4f").encode("utf-8-sig")
