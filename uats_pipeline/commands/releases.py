"""`uats releases`, `uats rollback` and `uats promote`."""

import json

from rich.table import Table

from uats_pipeline.base.encoding import decode_table
from uats_pipeline.commands.terminal import console, say, show_pages
from uats_pipeline.errors import UatsError
from uats_pipeline.project.folder import Project
from uats_pipeline.project.publishing import publish
from uats_pipeline.project.store.names import INDEX_PAGE
from uats_pipeline.release.bundle import Bundle
from uats_pipeline.release.shelf import Shelf


def releases(project: Project, name: str, resources: str) -> None:
    shelf = Shelf(project.stored(name, resources).folder)
    table, current, remarks = (
        Table("Release", "Made", "Status", "Length", "Items", "Shift", box=None),
        shelf.current(),
        [],
    )
    for release in shelf.names():
        decision = shelf.decision(release) or {"made": "", "promoted": False, "checks": []}
        was_current = decision["promoted"] or decision.get("overruled")
        status = "current" if release == current else "was current" if was_current else "not promoted"
        remarks += [f"{release}: {check['message']}" for check in decision["checks"] if not check["passed"]]
        try:
            table.add_row(release, decision["made"], status, *_summary(shelf.bundle(release)))
        except UatsError as error:
            table.add_row(release, decision["made"], status)
            remarks.append(str(error))
    console.print(table if table.rows else f"{name} has no release yet. Use: uats run {name}")
    for remark in remarks:
        say(remark)


def _summary(bundle: Bundle) -> tuple[str, str, str]:
    """The shift is the mean change in the same answers' scores from the release that it was built on."""
    length = json.loads(bundle.files["tests.json"])["adaptive"]["cat"]["length"]
    live = len(decode_table(bundle.files["parameters.parquet"], ["item_id"]))
    scores = (bundle.manifest.get("changes") or {}).get("scores")
    return str(length), f"{live:,}", f"{scores['shift']:+z.3f}" if scores else ""


def make_current(project: Project, name: str, version: str | None, resources: str) -> None:
    """That version, or else the one that was current before."""
    store = project.stored(name, resources)
    shelf = Shelf(store.folder)
    with shelf.locked():
        if version is None:
            shelf.roll_back()
        else:
            shelf.promote(chosen := shelf.find(version))
            if (decision := shelf.decision(chosen)) and not decision["promoted"]:
                shelf.record_decision(chosen, decision | {"overruled": True})
        say(f"The current release of {name} is now {shelf.current()}.")
    # The old page goes first, so that a fault in making the new one cannot leave it standing.
    (store.folder / INDEX_PAGE).unlink(missing_ok=True)
    show_pages(store, publish(store))
