"""A release as CSV files and one workbook. They hold no answer key, and nothing about any student."""

import pandas as pd

from uats_pipeline.base.encoding import as_csv, as_workbook
from uats_pipeline.exchange.writing import formula, parameter_sheet
from uats_pipeline.release.booklets import booklet_tables
from uats_pipeline.release.release import Release

WORKBOOK = "release.xlsx"
_CONTENTS = {
    "parameters": "One row per live item. read_bank reads it, and the workbook too.",
    "statistics": "One row per item, live or not, with its status, its simulated exposure and its item analysis.",
    "panels": "One row per item in a module of a multistage panel, in the order in which to ask them.",
    "cuts": "After each route, a student goes to the module whose range holds their ability or their marks so far.",
    "forms": "One row per item of a fixed form, in the order in which to ask them.",
    "raw_scores": "The ability, and any scaled score, that each raw score on a fixed form stands for.",
}


def export_files(release: Release, name: str, statistics: pd.DataFrame) -> dict[str, bytes]:
    """`statistics` has one row per item."""
    tables = {"parameters": parameter_sheet(release.bank), "statistics": statistics}
    booklets = {name: _by_design(table) for name, table in booklet_tables(release).items()}
    if (modules := booklets.pop("modules", None)) is not None:
        is_panel = modules["design"].str.contains("-")
        forms = modules[~is_panel].drop(columns=["stage", "module"]).rename(columns={"panel": "form"})
        booklets |= {"panels": modules[is_panel], "forms": forms}
    tables |= {name: booklets[name] for name in _CONTENTS if len(booklets.get(name, []))}
    about = [f"Release {name} of {release.manifest['name']}.", *formula(release.bank)]
    about += [f"{table}: {_CONTENTS[table]}" for table in tables]
    files = {f"{table}.csv": as_csv(rows, "%.9g") for table, rows in tables.items()}
    workbook = as_workbook(tables | {"about": pd.DataFrame({"About these tables": about})})
    return files | {"about.txt": "\n".join([*about, ""]).encode(), WORKBOOK: workbook}


def _by_design(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns={"test": "design"}).set_index("design").reset_index()
