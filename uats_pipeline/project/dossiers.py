"""Each release's dossier, and each item's history over the releases. Reading either loads no torch."""

from contextlib import suppress

import pandas as pd

from uats_pipeline.base.encoding import decode_table
from uats_pipeline.base.files import write_files
from uats_pipeline.errors import UatsError
from uats_pipeline.release.bundle import Bundle
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.reports.release.dossier import Dossier

_HISTORY = ["status", "reason", "responses", "discrimination", "difficulty"]
_MOST_RELEASES_IN_HISTORY = 20
_LARGEST_SHOWN_DIFFICULTY = 10


def stored_dossier(shelf: Shelf, name: str) -> Dossier | None:
    with suppress(UatsError):
        return Dossier.unpack(Bundle.read(shelf.folder / "dossiers" / name))
    return None


def save_dossier(shelf: Shelf, dossier: Dossier) -> None:
    write_files(dossier.pack().contents(shelf.folder / "dossiers" / dossier.name))


def dossier_of(shelf: Shelf, name: str) -> Dossier:
    """A release that has none gets one with all that its own files can tell."""
    if not (dossier := stored_dossier(shelf, name)):
        save_dossier(shelf, dossier := simulated_dossier(shelf, name))
    return dossier


def simulated_dossier(shelf: Shelf, name: str) -> Dossier:
    from uats_pipeline.release.booklets import booklet_tables
    from uats_pipeline.release.profile import profile
    from uats_pipeline.release.release import CAT, Release

    release = Release(shelf.bundle(name))
    tables, items = profile(release) | booklet_tables(release), release.statuses
    exposure = tables["exposure"][tables["exposure"]["test"] == CAT].set_index("item_id")["exposure"]
    tables["items"] = items.assign(exposure=items["item_id"].map(exposure).fillna(0).where(items["status"] == "live"))
    facts = {
        "name": name,
        "manifest": release.manifest,
        "plan": release.plan,
        "model": release.bank.model,
        "required": release.required_item_ids,
    }
    return Dossier(facts | {"dimensions": release.test().model.prior(1).mean.shape[1]}, tables)


def describe_standing(shelf: Shelf) -> list[str]:
    """What a reader of the current release should know of the others."""
    names, current, lines = shelf.names(), shelf.current(), []
    newest = names and (shelf.decision(names[-1]) or {"promoted": True})
    if newest and names[-1] != current and not newest["promoted"]:
        reasons = " ".join(check["message"] for check in newest["checks"] if not check["passed"])
        lines.append(f"The newest release, {names[-1]}, was not promoted. {reasons}")
    if current and shelf.is_current_by_hand():
        lines.append(f"The current release is {current}, by a rollback or promotion.")
        failed = [
            check["message"] for check in (shelf.decision(current) or {"checks": []})["checks"] if not check["passed"]
        ]
        lines += [f"It failed a check. {message}" for message in failed]
    return lines


def item_history(shelf: Shelf) -> pd.DataFrame:
    """One row per item and release in which it changed, over the latest releases that have been current."""
    tables = [pd.DataFrame(columns=["item_id", *_HISTORY, "release", "drifted"])]
    decisions = {name: shelf.decision(name) or {} for name in shelf.names()}
    used = [name for name, decision in decisions.items() if decision.get("promoted") or decision.get("overruled")]
    for name in used[-_MOST_RELEASES_IN_HISTORY:]:
        with suppress(UatsError):
            tables.append(_standing_in(shelf.bundle(name)).assign(release=name))
    table = pd.concat(tables[1:] or tables, ignore_index=True)
    state = table[_HISTORY].astype(str).fillna("")
    return table[state.ne(state.groupby(table["item_id"]).shift()).any(axis=1)]


def _standing_in(bundle: Bundle) -> pd.DataFrame:
    table = decode_table(bundle.files["parameters.parquet"], ["item_id", "responses", "discrimination", "difficulty"])
    table = table.assign(status="live", reason="")
    if statuses := bundle.files.get("statuses.parquet"):
        table = decode_table(statuses).merge(table[["item_id", "discrimination", "difficulty"]], how="left")
    drifted = (bundle.manifest.get("link") or {}).get("drifted", [])
    difficulty = table["difficulty"].where(table["difficulty"].abs() < _LARGEST_SHOWN_DIFFICULTY)
    return table.assign(difficulty=difficulty, drifted=table["item_id"].isin(drifted))
