"""A release in memory: it starts live sittings, and scores students."""

import json
import os
import secrets
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from uats_pipeline.administration.constraints import Constraints
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.settings import ConstraintSettings, ContentBound
from uats_pipeline.encoding import decode_table, decode_weights
from uats_pipeline.errors import UatsError, suggest
from uats_pipeline.evaluation.full_record import full_record_abilities
from uats_pipeline.files import location
from uats_pipeline.hashing import text_keys
from uats_pipeline.ingest.log import ResponseLog
from uats_pipeline.ingest.rows import REASONS, Fate
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.mst.panels import Panels
from uats_pipeline.mst.routing import multistage_test
from uats_pipeline.release.bundle import MANIFEST, Bundle
from uats_pipeline.release.packing import unpack_bank, unpack_panels
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.release.sitting import Sitting, Ticket
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.stopping.belief import Belief
from uats_pipeline.stopping.confidence import Confidence
from uats_pipeline.stopping.practice import assess
from uats_pipeline.stopping.settings import StoppingSettings

CAT, TESTLETS, MST = "cat", "testlets", "mst"


def load_release(path: str | os.PathLike[str], version: str | int | None = None) -> "Release":
    """From a dataset's folder, its current release or that `version`; or from a bundle's own folder."""
    folder = location(path)
    if version is None and any((folder / name).exists() for name in (MANIFEST, "tests.json")):
        return Release(Bundle.read(folder))
    shelf = Shelf(folder)
    name = shelf.current() if version is None else shelf.find(version)
    if name is None:
        raise UatsError(f"There is no current release in {path}. Check the path, or make one with: uats run")
    return Release(Bundle.read(shelf.folder / name))


class Release:
    """It never changes, so any number of sittings and threads may share it."""

    def __init__(self, bundle: Bundle) -> None:
        self.manifest, self.checksum, self._files = bundle.manifest, bundle.checksum, bundle.files
        self._plan = json.loads(bundle.files["tests.json"])
        self.bank = unpack_bank(bundle.files.__getitem__, decode_table(bundle.files["items.parquet"]))
        self.item_ids: list[str] = self.bank.parameters["item_id"].tolist()
        self._index = {item_id: index for index, item_id in enumerate(self.item_ids)}
        self._context = SelectorContext(self.bank, self.bank.response_model(), self._plan["seed"])
        self._tests: dict[tuple[str, bool], AdaptiveTest] = {}

    @property
    def tests(self) -> list[str]:
        """The kinds that `start` takes. `mst` is the first design."""
        return [*self._plan["adaptive"], *[MST] * bool(self._plan["designs"]), *self._plan["designs"]]

    @cached_property
    def panels(self) -> dict[str, Panels]:
        return {design: unpack_panels(self._files.__getitem__, f"{design}_") for design in self._plan["designs"]}

    def start(self, available: Iterable[str] | None = None, *, test: str = CAT, student: str | None = None) -> Sitting:
        """Begin a sitting. Unknown ids in `available` are ignored.

        `student` seeds its random choices, so that the same answers give the same test. Without it, each differs.
        """
        key = secrets.randbits(63) if student is None else int(text_keys([str(student)]))
        if isinstance(available, str):
            raise UatsError("available takes a list of item ids, not one id.")
        known = None if available is None else sorted({self._index.get(str(each), -1) for each in available} - {-1})
        return self._sitting(Ticket(self.checksum, test, key, known))

    def resume(self, saved: str | bytes) -> Sitting:
        """Go on from `Sitting.to_json`, in this process or another."""
        ticket, stages = Ticket.parse(saved, self.checksum, len(self.bank))
        sitting = self._sitting(ticket)
        sitting.restore(stages)
        return sitting

    def score(self, log: ResponseLog) -> pd.DataFrame:
        """One row per student: `ability`, `standard_error`, the `responses` used and `ignored`, and a `status`.

        Responses to items that the bank lacks are ignored. A student left with none has no ability.
        """
        is_known = log.responses["item_id"].isin(self.item_ids)
        used = ResponseMatrix.from_tables(log.responses[is_known], self.bank.items)
        ability, error = full_record_abilities(self._context.model, used)
        table = pd.DataFrame({"ability": ability, "standard_error": error, "responses": used.counts}, used.student_ids)
        aside = log.set_aside
        only_set_aside = aside["student_id"][
            (aside["reason"] != REASONS[Fate.SUMMARY]) & (aside["item_id"] != "")
        ].dropna()
        everyone = pd.Index(pd.concat([log.responses["student_id"], only_set_aside[only_set_aside != ""]]).unique())
        table = table.reindex(everyone.sort_values().rename("student_id"))
        table["ignored"] = log.responses["student_id"][~is_known].value_counts()
        table = table.fillna({"responses": 0, "ignored": 0}).astype({"responses": int, "ignored": int})
        return table.assign(status=np.where(table["responses"] > 0, "scored", "no data")).reset_index()

    def assess(self, correct: ArrayLike, seconds: ArrayLike | None = None, *, skill: str | None = None) -> pd.DataFrame:
        """Apply the mastery rule to practice in one skill, as `stopping.assess` does. `censored` means "ask on"."""
        plan, priors = self._plan["mastery"], self._mastery_priors
        prior = priors.loc[skill] if skill in priors.index else priors.iloc[0]
        is_timed = not np.isnan(prior["tau"])
        belief = Belief(**prior[["alpha", "beta", "n", "gamma"]], tau=prior["tau"] if is_timed else None)
        rule = Confidence(plan["max_questions"], plan["min_questions"], plan["cut"], plan["confidence"])
        return assess(rule, belief, correct, seconds, cut_on=plan["cut_on"])

    def test(self, kind: str = CAT, *, whole_bank: bool = True) -> AdaptiveTest:
        """The batched test behind a sitting."""
        if kind not in self.tests:
            raise UatsError(f"This release has no test '{kind}'. {suggest(str(kind), self.tests)}")
        if (kind, whole_bank) not in self._tests:
            self._tests[kind, whole_bank] = self._build(kind, whole_bank)
        return self._tests[kind, whole_bank]

    def _build(self, kind: str, whole_bank: bool) -> AdaptiveTest:
        if kind not in self._plan["adaptive"]:
            panels = self.panels[self._plan["designs"][0] if kind == MST else kind]
            return multistage_test(self._context, panels, None if whole_bank else self._constraints)
        plan, weights = self._plan["adaptive"][kind], decode_weights(self._files[f"{kind}.safetensors"])
        constraints = replace(self._constraints, admission=weights.pop("admission", None))
        selector: Any = SELECTORS[plan["selector"]](self._context, **plan["options"])
        if weights:
            selector.network.requires_grad_(False).load_state_dict(weights)
        stopping = StoppingSettings(**plan["stopping"]).build(plan["length"])
        return AdaptiveTest(self._context.model, selector, stopping, plan["nodes"], constraints)

    @cached_property
    def _constraints(self) -> Constraints:
        given = self._plan["constraints"]
        settings = ConstraintSettings(**given | {"content": tuple(ContentBound(**bound) for bound in given["content"])})
        return Constraints.of(self.bank, settings, torch.device("cpu"))

    @cached_property
    def _mastery_priors(self) -> pd.DataFrame:
        return decode_table(self._files["mastery_priors.parquet"]).set_index("skill")

    def _sitting(self, ticket: Ticket) -> Sitting:
        return Sitting(self.test(ticket.test, whole_bank=ticket.available is None), ticket, self.item_ids, self._index)
