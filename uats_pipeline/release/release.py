"""A release in memory: it starts live sittings, and scores students."""

import json
import os
import secrets
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uats_pipeline.administration.aim import Aim
from uats_pipeline.administration.constraints.conditions import Attributes
from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.constraints.settings import ConstraintSettings
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.base.encoding import decode_table, decode_weights
from uats_pipeline.base.files import location
from uats_pipeline.base.hashing import text_keys
from uats_pipeline.errors import UatsError, suggest
from uats_pipeline.ingest.log import ResponseLog
from uats_pipeline.mst.panels import Panels
from uats_pipeline.mst.routing import multistage_test
from uats_pipeline.release.bundle import MANIFEST, Bundle
from uats_pipeline.release.inventory import LIVE, PRETEST
from uats_pipeline.release.marking import Marking
from uats_pipeline.release.packing import unpack_bank, unpack_panels
from uats_pipeline.release.pretest import Pretest
from uats_pipeline.release.roster import mastery_by_skill
from uats_pipeline.release.scores import score_log, score_skills
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.release.sitting import Sitting, Ticket
from uats_pipeline.scoring.reporting import Reporting
from uats_pipeline.scoring.settings import Scale
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.simulation.exposure import exposure_units
from uats_pipeline.stopping.belief import Belief
from uats_pipeline.stopping.confidence import Confidence
from uats_pipeline.stopping.practice import assess
from uats_pipeline.stopping.priors import ANY_SKILL
from uats_pipeline.stopping.settings import StoppingSettings

CAT, TESTLETS, MST = "cat", "testlets", "mst"


def load_release(path: str | os.PathLike[str], version: str | int | None = None) -> "Release":
    """Open a release, to give its tests and to score students. It does not import Dagster.

    Args:
        path: A dataset's folder of results, such as ``output/exam``, or its ``s3://`` prefix; or a bundle's own folder.
        version: The number or the name of one of the dataset's releases. The default is the current one.

    Raises:
        UatsError: If there is no such release, or it is damaged, or it is from a newer version of this package.

    Example:
        >>> sitting = load_release("output/exam").start()
        >>> sitting.answer(sitting.next_items()[0], correct=True)
    """
    folder = location(path)
    if version is None and any((folder / name).exists() for name in (MANIFEST, "tests.json")):
        return Release(Bundle.read(folder))
    shelf = Shelf(folder)
    return Release(shelf.bundle(shelf.resolve(version)))


class Release:
    """It never changes, so any number of sittings and threads may share it."""

    def __init__(self, bundle: Bundle) -> None:
        self.manifest, self.checksum, self._files = bundle.manifest, bundle.checksum, bundle.files
        self._plan = json.loads(bundle.files["tests.json"])
        self._items = decode_table(bundle.files["items.parquet"])
        self.bank = unpack_bank(bundle.files.__getitem__, self._items)
        self.item_ids: list[str] = self.bank.parameters["item_id"].tolist()
        self._index = {item_id: index for index, item_id in enumerate(self.item_ids)}
        # A release from before there were goals was made to predict answers, and keeps asking as it did.
        seconds = self._files.get("seconds.parquet")
        self.aim = Aim(
            self._plan.get("goal", "answers"),
            seconds=decode_table(seconds).set_index("item_id")["seconds"] if seconds else None,
        )
        self._context = SelectorContext(self.bank, self.bank.response_model(), self._plan["seed"], self.aim)
        scale, passing = self._plan.get("scale"), self._plan["adaptive"][CAT].get("passing")
        self.reporting = Reporting(
            self.bank, self._context.model, scale and Scale(**scale), passing, self._plan.get("skill_spread", 0.0)
        )
        # A release from before this key keeps the rule that it was made with, so that its sittings end as they did.
        self._trusts_prior = self._plan.get("trusts_prior", True)
        self.marking = Marking.of(self._items, self.manifest["settings"]["credit_needed"], self.bank)
        self._tests: dict[tuple[str, bool], AdaptiveTest] = {}

    @property
    def tests(self) -> list[str]:
        """The kinds that `start` takes. `mst` is the first design."""
        return [*self._plan["adaptive"], *[MST] * bool(self._plan["designs"]), *self._plan["designs"]]

    @property
    def plan(self) -> dict[str, Any]:
        """Each test's selector, length and stopping rule, as in `tests.json`."""
        return self._plan

    @property
    def cut(self) -> float:
        """The ability at the pass mark, or else the one that the CAT's confidence rule decides about."""
        cat = self._plan["adaptive"][CAT]
        return cat["passing"]["ability"] if "passing" in cat else cat["stopping"]["cut"]

    @cached_property
    def constraints(self) -> ConstraintSettings:
        return ConstraintSettings.of_record(self._plan["constraints"])

    @cached_property
    def required_item_ids(self) -> list[str]:
        """Those that the blueprint puts in every CAT, and that no exposure cap can hold."""
        is_required = exposure_units(self.test(), len(self.bank))[1]
        return self.bank.parameters["item_id"][is_required].tolist()

    @cached_property
    def statuses(self) -> pd.DataFrame:
        """One row per item: `item_id`, `status` (live, pretest or retired), its `reason`, and `responses`."""
        if "statuses.parquet" in self._files:
            return decode_table(self._files["statuses.parquet"])
        return self.bank.parameters.assign(status=LIVE, reason="")[["item_id", "status", "reason", "responses"]]

    @cached_property
    def panels(self) -> dict[str, Panels]:
        return {design: unpack_panels(self._files.__getitem__, f"{design}_") for design in self._plan["designs"]}

    def start(self, available: Iterable[str] | None = None, *, test: str = CAT, student: str | None = None) -> Sitting:
        """Begin one student's test.

        Args:
            available: The ids of the items that may be asked; by default, all. Unknown ids are ignored.
            test: One of `tests`: `cat`, `testlets`, `mst` or a design's name.
            student: Seeds the random choices, so that the same answers give the same test. Without it, each differs.

        Returns:
            A sitting. Call its `next_items` and `answer` in turn until it is `finished`.
        """
        key = secrets.randbits(63) if student is None else int(text_keys([str(student)]))
        if isinstance(available, str):
            raise UatsError("available takes a list of item ids, not one id.")
        offered = None if available is None else set(map(str, available))
        known = None if offered is None else sorted(self._index[each] for each in offered if each in self._index)
        longest = self.test(test).stopping.max_questions
        length = self.manifest.get("lengths", {}).get(test, {}).get("mean", longest)
        pretest = self._pretest.plan(key, round(length), offered, at_the_end=bool(self.constraints.sets))
        return self._sitting(
            Ticket(self.checksum, test, key, known, None if student is None else str(student), pretest)
        )

    def resume(self, saved: str | bytes) -> Sitting:
        """Go on with a sitting that `Sitting.to_json` saved, in this process or another.

        Raises:
            UatsError: If the sitting began on another release, or the text has been cut short or edited.
        """
        ticket, stages = Ticket.parse(saved, self.checksum, len(self.bank), self._pretest.item_ids)
        sitting = self._sitting(ticket)
        sitting.restore(stages)
        return sitting

    def score(self, log: ResponseLog, *, blanks: Literal["omitted", "not shown"] | None = None) -> pd.DataFrame:
        """Score each student from all of their answers.

        Args:
            log: The result of `read_responses`.
            blanks: On a fixed form a blank was omitted, and earns no marks. In an adaptive log or a booklet
                design it was not shown. By default, the pattern of the blanks says which.

        Returns:
            One row per student: `ability`, `standard_error`, the numbers of `responses` used, of items `omitted` and
            of responses `ignored` because their item is not live, and a `status`. A student with no usable answer
            has no ability, unless `blanks` is "omitted". The other columns, from `score_low` on, are
            those that a `Sitting` reports, and `docs/scores.md` describes them.
        """
        self._require_unedited()
        return score_log(self, log, blanks)

    def skill_scores(self, log: ResponseLog, *, blanks: Literal["omitted", "not shown"] | None = None) -> pd.DataFrame:
        """Score each skill that a student met. The arguments are those of `score`.

        Returns:
            One row per student and skill: its `score` on the reporting scale with the `standard_error`, the number of
            `questions` in the skill, and whether the score `adds_to_total` or only repeats the overall one.
        """
        self._require_unedited()
        return score_skills(self, log, blanks)

    def mastery(self, log: ResponseLog) -> pd.DataFrame:
        """Apply the mastery rule to each student's answers in each skill. The columns are those of `assess`."""
        return mastery_by_skill(self, log)

    def assess(self, correct: ArrayLike, seconds: ArrayLike | None = None, *, skill: str | None = None) -> pd.DataFrame:
        """Apply the mastery rule to practice in one skill, as `stopping.assess` does.

        The reason `censored` means "ask on": there is no decision yet, so `mastery` and `level` are empty.
        """
        plan, priors = self._plan["mastery"], self._mastery_priors
        name = ANY_SKILL if skill is None else str(skill)
        if name not in self._skills:
            hint = suggest(name, sorted(skills)) if (skills := self._skills - {ANY_SKILL}) else "Leave skill out."
            raise UatsError(f"This release has no skill '{name}'. {hint}")
        prior = priors.loc[name if name in priors.index else ANY_SKILL]
        is_timed = not np.isnan(prior["tau"])
        belief = Belief(**prior[["alpha", "beta", "n", "gamma"]], tau=prior["tau"] if is_timed else None)
        rule = Confidence(
            plan["max_questions"], plan["min_questions"], plan["cut"], plan["confidence"], self._trusts_prior
        )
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
        pass_mark = self.reporting.pass_mark
        stopping = StoppingSettings(**plan["stopping"]).build(
            plan["length"],
            trusts_prior=self._trusts_prior,
            selector=selector,
            chance_of_passing=pass_mark.chance_in if pass_mark else None,
        )
        return AdaptiveTest(self._context.model, selector, stopping, plan["nodes"], constraints)

    @cached_property
    def _constraints(self) -> Constraints:
        return Constraints.of(self.bank, self.constraints, self._context.model)

    @cached_property
    def _mastery_priors(self) -> pd.DataFrame:
        return decode_table(self._files["mastery_priors.parquet"]).set_index("skill")

    @cached_property
    def _skills(self) -> set[str]:
        return {*self._mastery_priors.index, *self._items["skills"].explode().dropna()}

    @cached_property
    def _pretest(self) -> Pretest:
        item_ids = self.statuses["item_id"][self.statuses["status"] == PRETEST].tolist()
        for condition in self.constraints.excluded:
            excluded = set(self._items["item_id"][Attributes(self._items).meet(condition)])
            item_ids = [each for each in item_ids if each not in excluded]
        per_sitting, obeys_enemies = self._plan.get("pretest_items", 0), self._plan["constraints"]["enemies"]
        return Pretest(item_ids, per_sitting, self._items, obeys_enemies=obeys_enemies)

    def _sitting(self, ticket: Ticket) -> Sitting:
        self._require_unedited()
        test = self.test(ticket.test, whole_bank=ticket.available is None)
        return Sitting(test, ticket, self.item_ids, self._index, self._pretest, self.marking, self.reporting)

    def _require_unedited(self) -> None:
        if self.bank.is_edited:
            raise UatsError(
                "release.bank.parameters was edited, but a release never changes. Load it again. To try other "
                "parameters, give the edited bank to simulate; to drop items, set exclude_items and run again."
            )
