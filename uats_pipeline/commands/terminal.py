"""What `uats` prints. Users' text is never taken for markup."""

import math
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table

from uats_pipeline.ingest.sources.url_secrets import conceal_within

if TYPE_CHECKING:
    from uats_pipeline.project.step import Until
    from uats_pipeline.project.store.stamps import Store, Stored
    from uats_pipeline.reports.evaluation.tables import EvaluationTables

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_MOST_ITEMS_SHOWN, _DOUBTFUL_ITEMS_SHOWN = 40, 10
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def say(text: str = "", style: str | None = None) -> None:
    console.print(_printable(text), style=style)


def complain(text: str) -> None:
    print(f"Error: {_printable(conceal_within(text))}", file=sys.stderr)


def shown_path(path: Path) -> str:
    return os.path.relpath(path) if isinstance(path, Path) and path.is_relative_to(Path.cwd()) else str(path)


def show_audit(log: "Stored") -> None:
    for source in log.table("sources").itertuples():
        how = ", ".join(filter(None, [source.read_as, source.encoding]))
        say(f"  {source.file}: {how}")
        for line in filter(None, [*source.remarks.splitlines(), source.about_students]):
            say(f"    {line}")
    audit = log.table("audit")
    rows = audit.groupby("kind")["rows"].sum().reindex(["read", "kept", "merged", "set aside"], fill_value=0)
    say("  {:,} rows read = {:,} kept + {:,} merged + {:,} set aside".format(*rows))
    for entry in audit[audit["reason"] != ""].itertuples():
        say(f"    {entry.rows:,} {entry.kind}: {entry.reason} (first: {entry.example})")
    say(
        "  {students:,} students, {items:,} items, {skills:,} skills, {share_correct:.1%} correct".format(
            **log.record("statistics")
        )
    )


def show_outcome(store: "Store", until: "Until") -> None:
    from uats_pipeline.project.store import names

    pages = [names.INDEX_PAGE] * (until == "release") + [names.BANK_PAGE] * (until != "responses")
    if until == "calibration":
        _show_item_analysis(store.open(names.BANK_REVIEW))
        say(f"  Item analysis: {shown_path(store.folder / 'item_analysis.csv')}")
    elif until == "report":
        from uats_pipeline.project.store.reports import load_evaluation

        show_results(load_evaluation(store.open(names.METRICS)))
    elif until == "release":
        show_summary(store)
    show_pages(store, pages + [names.EVALUATION_PAGE, names.STOPPING_PAGE] * (until in ("report", "release")))
    say(f"  Tables: {shown_path(store.folder)}")


def show_pages(store: "Store", pages: list[str]) -> None:
    if pages:
        say(f"  Reports: {', '.join(shown_path(store.folder / page) for page in pages)}")


def show_summary(store: "Store") -> None:
    """The first screen of `index.html`."""
    from uats_pipeline.project.publishing import current_summary

    summary = current_summary(store)
    say(f"\n  {summary.headline}", style="bold")
    for label, text in summary.lines.items():
        say(f"  {label}: {text}")
    if summary.attention:
        say("  Needs attention:", style="yellow")
    for line in summary.attention:
        say(f"    {line}", style="yellow")
    say()


def _show_item_analysis(review: "Stored") -> None:
    from uats_pipeline.reports.item_analysis import describe_items, describe_test, item_sheet

    items, test = review.table("bank_review"), review.table("test_statistics").iloc[0]
    table = Table("Item", box=None, padding=(0, 0, 0, 2))
    for heading in ("Share of marks", "Item-rest correlation", "95% interval"):
        table.add_column(heading, justify="right")
    shown = item_sheet(items) if len(items) <= _MOST_ITEMS_SHOWN else items.head(_DOUBTFUL_ITEMS_SHOWN)
    for item in shown[shown["responses"] > 0].dropna(subset="proportion_correct").itertuples():
        correlation = f"{item.item_rest:z.2f}", f"{item.item_rest_low:z.2f} to {item.item_rest_high:z.2f}"
        has_correlation = not math.isnan(item.item_rest_low)
        table.add_row(_printable(item.item_id), f"{item.proportion_correct:.0%}", *correlation * has_correlation)
    say("" if len(items) <= _MOST_ITEMS_SHOWN else "\n  The items to look at first:")
    console.print(table)
    say()
    for line in [*describe_test(test), *describe_items(items, review.table("item_pairs"))]:
        say(f"  {line}")


def show_results(tables: "EvaluationTables") -> None:
    from uats_pipeline.reports import wording
    from uats_pipeline.reports.evaluation.findings import describe_choices, findings, task

    measure = tables.measure
    table = Table(f"{wording.METRIC_NAMES[measure]} of", box=None, padding=(0, 0, 0, 2))
    for heading in [*(f"At {questions}" for questions in tables.lengths), "To match"]:
        table.add_column(heading, justify="right")
    for method in tables.methods:
        match = tables.match(method)
        figures = [wording.figure(estimate.value, measure) for estimate in tables.at_lengths(method, measure)]
        saving = "" if match is None else wording.length(match.value) if tables.saves(method) else "no saving"
        table.add_row(wording.method_name(method), *figures, saving)
    say()
    console.print(table)
    found = findings(tables)
    if measure == "score_error":
        say(f"  Score error is in {tables.score_unit}.")
    if tables.match(tables.methods[-1]):
        standard = f"{wording.method_name(tables.reference)} does with {tables.test_length}"
        say(f"  To match: the questions needed to {task(tables, measure)} as well as {standard}, if clearly fewer.")
    say(f"\n  {found.headline} {describe_choices(tables)}")
    if tables.run["settings"].get("test_length") != tables.test_length:
        say(f"  The evaluation's length, {tables.test_length}, suits how many items a student of this log answered.")


def _printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("?", text).encode(console.encoding, "replace").decode(console.encoding)
