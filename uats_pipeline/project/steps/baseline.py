"""The current release, taken once as the input that a new one is built on."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from uats_pipeline.base.encoding import Content, decode_table
from uats_pipeline.evaluation.folds import default_test_length
from uats_pipeline.models.anchoring.fit import merged_items
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.project.settings.dataset import DatasetSettings, release_keys
from uats_pipeline.project.step import step
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.steps.support import inputs
from uats_pipeline.project.store.lineage import bank_hash, baseline_holds, data_hash, item_table_of
from uats_pipeline.project.store.names import BASELINE
from uats_pipeline.project.store.stamps import fingerprint
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.bundle import MANIFEST, Bundle
from uats_pipeline.release.inventory import Inventory
from uats_pipeline.release.release import CAT, Release
from uats_pipeline.release.retraining.ledger import used_answers
from uats_pipeline.release.retraining.promotion import in_holdout
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.simulation.query import query_flags

LEDGER = "ledger.parquet"
# A selector learns from records that leave it a choice. A sitting of the test itself leaves none.
_ROOM_TO_CHOOSE = 1.5
_LEAST_TO_LEARN_FROM = 30


def every_key(settings: DatasetSettings) -> list[str]:
    return [*release_keys(settings.models, settings.selectors), *settings.selectors]


@step(BASELINE, after=[log()], settings=every_key, still_holds=baseline_holds)
def baseline(work: Work) -> Product:
    """One record of the current release, which the new one is built on, and of the answers that it used."""
    settings, shelf, everyone = work.settings, Shelf(work.store.folder), inputs.everyone(work)
    name, wanted = shelf.current(), release_settings(work.public_settings())
    default_length = default_test_length(everyone, query_flags(everyone, settings.seed))
    files: dict[str, Content] = {}
    changed, is_used = list(wanted), None
    if name:
        bundle, private = shelf.bundle(name), _private(work, shelf, name)
        had = release_settings(bundle.manifest["settings"])
        changed = [key for key in wanted if wanted[key] != had.get(key)]
        if had["test_length"] is None:
            default_length = json.loads(bundle.files["tests.json"])["adaptive"][CAT]["length"]
        default_length = bundle.manifest.get("default_length", default_length)
        for folder, each in (("bundle", bundle), ("private", private)):
            copied = {**each.files, MANIFEST: each.manifest} if each else {}
            files |= {f"{folder}/{file}": content for file, content in copied.items()}
        if (is_used := _used(work, shelf, name, bundle)) is not None:
            files["used.bits"] = np.packbits(is_used).tobytes()

    length = settings.test_length or default_length
    least_record = _ROOM_TO_CHOOSE * length + settings.pretest_items
    students = inputs.outside_holdout(work)
    has_room = students.counts >= least_record
    is_new = True if is_used is None else students.count_per_student(~is_used) > students.counts / 10
    record = {
        "parent": name,
        "id": fingerprint(name, data_hash(work[log()]), wanted, *filter(None, [bank_hash(work[log()])])),
        "changed": changed,
        "length": length,
        "default_length": default_length,
        "least_record": least_record,
        "can_learn": bool(has_room.sum() >= _LEAST_TO_LEARN_FROM),
        "has_news": bool((has_room & is_new).sum() >= _LEAST_TO_LEARN_FROM),
    }
    facts = {"built_on_release": name or "none", "changed_settings": changed if name else None}
    return Product(files | {"baseline.json": record}, facts=facts)


def release_settings(values: dict[str, Any]) -> dict[str, Any]:
    """Those that decide what a release is. One that an older manifest lacks has its default."""
    defaults = DatasetSettings(source=[""]).model_dump(mode="json")
    known = {key: values.get(key, defaults[key]) for key in release_keys(values["models"], values["selectors"])}
    sections = DatasetSettings(source=[""], constraints=known["constraints"], mst=known["mst"])
    return known | sections.model_dump(mode="json", include={"constraints", "mst"})


def _private(work: Work, shelf: Shelf, name: str) -> Bundle | None:
    if private := shelf.private(name):
        return private
    has_same_log = item_table_of(work.store, name) is not None
    return Bundle.of({"items.parquet": work[log()].raw("items.parquet")}, {}) if has_same_log else None


def _used(work: Work, shelf: Shelf, name: str, bundle: Bundle) -> np.ndarray | None:
    """For each answer outside the holdout: whether the current release's bank rests on it. None if that is unknown."""
    whole = inputs.with_excluded_items(work)
    if "baseline" in bundle.manifest and shelf.private(name):
        is_used = used_answers(whole, _ledgers(shelf, name))
    elif bundle.manifest["data_hash"] == data_hash(work[log()]):
        in_bank = whole.item_table["item_id"].isin(decode_table(bundle.files["parameters.parquet"])["item_id"])
        is_used = in_bank.to_numpy()[whole.item]
    else:
        return None
    is_excluded = whole.item_table["item_id"].isin(work.settings.exclude_items).to_numpy()
    return is_used[~is_excluded[whole.item] & ~in_holdout(whole)[whole.student]]


def _ledgers(shelf: Shelf, name: str | None) -> Iterator[pd.DataFrame]:
    while name and (private := shelf.private(name)) and LEDGER in private.files:
        yield decode_table(private.files[LEDGER])
        name = private.manifest["continues"]


class Baseline:
    """The stored step, as the later ones read it."""

    def __init__(self, work: Work) -> None:
        self._work, self._stored = work, work[baseline()]
        self.record = self._stored.record("baseline")
        self.name: str | None = self.record["parent"]
        self.length: int = self.record["length"]

    def keeps(self, *keys: str) -> bool:
        """Whether there is a current release, and these settings are as they were for it."""
        return self.name is not None and not set(keys) & set(self.record["changed"])

    def relearns(self, *keys: str) -> bool:
        """Whether a part with these settings is fitted again, and not handed on."""
        return self.name is None or self.record["has_news"] or (self.record["can_learn"] and not self.keeps(*keys))

    def learning_students(self) -> ResponseMatrix:
        """In a log that holds the live test's own sittings too, the other students."""
        students = inputs.outside_holdout(self._work)
        is_mixed = self.name is not None and self.record["can_learn"]
        return students.of_rows(students.counts >= self.record["least_record"]) if is_mixed else students

    def is_used(self, responses: int) -> np.ndarray | None:
        if "used.bits" not in self._stored.names:
            return None
        return np.unpackbits(np.frombuffer(self._stored.raw("used.bits"), np.uint8), count=responses).view(bool)

    @cached_property
    def bundle(self) -> Bundle:
        return self._copy("bundle")

    @cached_property
    def private(self) -> Bundle | None:
        return self._copy("private") if f"private/{MANIFEST}" in self._stored.names else None

    @cached_property
    def release(self) -> Release:
        return Release(self.bundle)

    @cached_property
    def inventory(self) -> Inventory:
        if self.private and LEDGER in self.private.files:
            return Inventory.unpack(self.private.files.__getitem__)
        bank = self.release.bank
        items = (
            merged_items(decode_table(self.private.files["items.parquet"]), bank.items) if self.private else bank.items
        )
        return Inventory.of_bank(bank, items, self.release.manifest["left_out"])

    def _copy(self, folder: str) -> Bundle:
        manifest = self._stored.record(f"{folder}/manifest")
        return Bundle(manifest, {name: self._stored.raw(f"{folder}/{name}") for name in manifest["files"]})
