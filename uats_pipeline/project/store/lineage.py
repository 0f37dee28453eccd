"""How a dataset's stored steps stand to its shelf of releases, which no fingerprint covers. It loads no torch."""

from contextlib import suppress

import pandas as pd

from uats_pipeline.base.encoding import decode_table, encode
from uats_pipeline.errors import UatsError
from uats_pipeline.project.store.names import BUNDLE, GIVEN_BANK, LOG
from uats_pipeline.project.store.stamps import Store, Stored, fingerprint
from uats_pipeline.release.bundle import Bundle, read_manifest
from uats_pipeline.release.shelf import Shelf


def data_hash(log: Stored) -> str:
    files = [log.stamp.get("files", {}).get(f"{name}.parquet") for name in ("responses", "items")]
    return log.stamp.get("data_hash") or fingerprint(files)


def bank_hash(log: Stored) -> str | None:
    """Of the parameters that the dataset starts from, if it has any."""
    weights = log.stamp.get("files", {}).get(f"{GIVEN_BANK}weights.safetensors")
    return weights and fingerprint(weights, log.table(f"{GIVEN_BANK}parameters", ["item_id"])["item_id"].tolist())


def hash_if_unchanged(store: Store, responses: pd.DataFrame, items: pd.DataFrame) -> str | None:
    """The stored log's hash, if the new tables say all that it says and no otherwise.

    An upgrade may write the same answers as other bytes. Releases must still know them as the ones that they used.
    """
    with suppress(UatsError, KeyError):
        log = store.open(LOG)
        if log.record("statistics")["responses"] == len(responses):
            pairs = (log.table("items"), items), (log.table("responses"), responses)
            has_same_columns = set(pairs[0][0]) | {"max_score"} == {*items, "max_score"}
            if has_same_columns and all(encode("", old) == encode("", new[list(old)]) for old, new in pairs):
                return data_hash(log)
    return None


def baseline_holds(baseline: Stored) -> bool:
    """While its release is still current, and for good once a new one has been made from it.

    The second keeps a run with nothing new from undoing a rollback.
    """
    shelf = Shelf(baseline.store.folder)
    with suppress(UatsError):
        record, current, made = baseline.record("baseline"), shelf.current(), baseline.store.find(BUNDLE)
        if current in (record["parent"], None) or (made and made.stamp.get("baseline") == record["id"]):
            return True
        return read_manifest(shelf.folder / str(current)).get("baseline") == record["id"]
    return False


def release_is_shelved(bundle: Stored) -> bool:
    shelf = Shelf(bundle.store.folder)
    with suppress(UatsError):
        record, current = bundle.record("release"), shelf.current()
        has_pointer = current is not None or not record["has_current"]
        return has_pointer and all(map(shelf.is_whole, {record["name"], current or record["name"]}))
    return False


def describe_releases(store: Store) -> list[tuple[str, bool]]:
    """Lines on the release that the stored results gave and on the current one, each with whether it is a warning."""
    bundle, shelf = store.open(BUNDLE), Shelf(store.folder)
    (verdict,), current, name = bundle.stamp["checks"], shelf.current(), bundle.record("release")["name"]
    # The verdict is of the day that the release was made. What is current is read afresh.
    lines = [(line, not verdict["passed"]) for line in verdict["message"].splitlines()]
    if current != name and verdict["passed"]:
        lines = [(f"These results gave release {name}, which is no longer current.", False)]
    if current is None:
        lines.append(("There is no current release.", True))
    elif current != name or not verdict["passed"]:
        by_hand = ", by a rollback or promotion" * shelf.is_current_by_hand()
        lines.append((f"The current release is {current}{by_hand}.", False))
    return lines


def item_table_of(store: Store, name: str) -> pd.DataFrame | None:
    """The table, with any keys, that a release was made with. None if it is lost."""
    shelf = Shelf(store.folder)
    if private := shelf.private(name):
        return decode_table(private.files["items.parquet"])
    log = store.find(LOG)
    return log.table("items") if log and data_hash(log) == read_manifest(shelf.folder / name)["data_hash"] else None


def released_items(store: Store) -> set[str]:
    current = Shelf(store.folder).current()
    items = item_table_of(store, current) if current else None
    return set() if items is None else set(items["item_id"])


def keep_earlier_keys(store: Store) -> None:
    """Before the log is replaced. A release with no private record has its key in that log alone."""
    shelf, log = Shelf(store.folder), store.find(LOG)
    for name, manifest in shelf.manifests() if log and log.is_whole else ():
        if log and "baseline" not in manifest and manifest["data_hash"] == data_hash(log) and not shelf.private(name):
            shelf.put_private(name, Bundle.of({"items.parquet": log.raw("items.parquet")}, {}))
