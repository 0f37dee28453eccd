"""`bank.html`: every item, in a table that the browser sorts and filters. It needs no chart library."""

import base64
import hashlib
from dataclasses import dataclass
from importlib.resources import files

import pandas as pd
from markupsafe import Markup

from uats_pipeline.reports.item_analysis import describe_test, in_number_order
from uats_pipeline.reports.release.dossier import Dossier
from uats_pipeline.reports.rendering import PAGES, render
from uats_pipeline.review.flags import FLAGS

_PACKAGE = "uats_pipeline.reports.bank"
_LOOSEST_DIFFICULTY = 3.0
_OF_THE_LOG = ["responses", "proportion_correct", "item_rest", "omitted", "median_seconds", "infit", "outfit", "rmsd"]
_PARAMETERS = ["discrimination", "discrimination_se", "difficulty", "difficulty_se"]
_DETAILS = {
    "item_curves": ["ability", "attempts", "observed", "expected"],
    "options": ["option", "is_key", "share", "option_rest"],
    "dif": ["group", "reference_group", "responses", "delta", "delta_se", "category"],
    "history": ["release", "status", "reason", "responses", "discrimination", "difficulty", "drifted"],
}


@dataclass(frozen=True)
class BankTables:
    """Attributes:
    review: The tables of `BankReview`, by name.
    items: The log's item table, with any keys.
    history: One row per item and release in which it changed.
    origin: Whether the answers are `real`, `simulated`, or simulated from a given `bank`.
    """

    review: dict[str, pd.DataFrame]
    items: pd.DataFrame
    history: pd.DataFrame
    origin: str


def render_bank(name: str, tables: BankTables, dossier: Dossier | None, *, has_neighbours: bool) -> str:
    items = item_rows(tables, dossier)
    index, details = pd.Index(items["item_id"]), tables.review | {"history": tables.history}
    records = {"items": items.drop(columns=list(FLAGS))} | {
        part: rows[columns].assign(item=index.get_indexer(rows["item_id"]))
        for part, columns in _DETAILS.items()
        for rows in [details.get(part, pd.DataFrame()).reindex(columns=["item_id", *columns])]
    }
    statistics = tables.review.get("test_statistics")
    scripts = [(files(_PACKAGE) / "templates" / file).read_text("utf-8") for file in ("tabulator.min.js", "bank.js")]
    hashes = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    return render(
        _PACKAGE,
        "bank.html",
        [],
        name=name,
        release=dossier and dossier.name,
        pages=PAGES if has_neighbours else {},
        origin=tables.origin,
        items=items,
        flags=FLAGS,
        dif_was_tested=len(tables.review["dif"]) > 0,
        about_the_test=[] if tables.origin == "bank" or statistics is None else describe_test(statistics.iloc[0]),
        records=Markup("{" + ",".join(f'"{part}":{_by_column(table)}' for part, table in records.items()) + "}"),
        code=map(Markup, scripts),
        library_style=Markup((files(_PACKAGE) / "templates/tabulator.min.css").read_text("utf-8")),
        scripts=Markup("; script-src " + " ".join(f"'sha256-{each}'" for each in hashes)),
    )


def item_rows(tables: BankTables, dossier: Dossier | None) -> pd.DataFrame:
    """Those of the log and of the release. Flagged ones come first, the most doubtful at the top."""
    review = tables.review["bank_review"].reindex(columns=["item_id", *FLAGS, *_OF_THE_LOG, *_PARAMETERS, "likely_key"])
    review[list(FLAGS)] = review[list(FLAGS)].fillna(False).astype(bool)
    is_flagged = review[list(FLAGS)].drop(columns="thin").any(axis=1)
    table = review.set_index("item_id").join(tables.items.set_index("item_id").filter(["key", "max_score", "skills"]))
    table["skills"] = table["skills"].map("; ".join)
    if dossier:
        released = dossier.tables["items"].set_index("item_id")
        table = table.join(released[["status", "reason", "exposure"]], how="outer")
        table["status"] = table["status"].fillna("not in the release")
    others = in_number_order(pd.DataFrame({"item_id": table.index.difference(review["item_id"][is_flagged])}))
    table = table.loc[[*review["item_id"][is_flagged], *others["item_id"]]].reset_index()
    flags = table[list(FLAGS)].fillna(False).astype(bool)
    # An item with next to no slope has no difficulty, since the formula divides by that slope.
    table.loc[table["difficulty_se"] > _LOOSEST_DIFFICULTY, ["difficulty", "difficulty_se"]] = float("nan")
    table.loc[table["responses"] == 0, _PARAMETERS] = float("nan")
    names = flags.astype(object).dot(flags.columns + ", ").str.removesuffix(", ")
    return table.assign(**flags, flags=names).dropna(axis=1, how="all")


def _by_column(table: pd.DataFrame) -> str:
    """JSON that cannot end the script element which holds it."""
    columns = (f'"{name}":{values.to_json(orient="values", double_precision=3)}' for name, values in table.items())
    return ("{" + ",".join(columns) + "}").replace("<", "\\u003c")
