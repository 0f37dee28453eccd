"""One student's live test: the batched loop, with a batch of one and answers that arrive by call."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Pool, StopReason, Testlet
from uats_pipeline.errors import UatsError, listed
from uats_pipeline.release.marking import Answer, Marking
from uats_pipeline.release.pretest import Pretest
from uats_pipeline.scoring.reporting import Reporting
from uats_pipeline.simulation.batches import Query

_FORMAT = 2
StageAnswers = dict[str, Answer | None]
"""A stage's items in the order asked, each with its answer, or None while there is none."""


@dataclass(frozen=True)
class Ticket:
    """What a sitting began with. `available` holds bank indices, and `key` seeds its random choices.

    `pretest` is as `Pretest.plan` gives it.
    """

    release: str
    test: str
    key: int
    available: list[int] | None
    student: str | None
    pretest: list[tuple[str, int]]

    @classmethod
    def parse(
        cls, saved: str | bytes, release: str, bank_size: int, pretest_ids: list[str]
    ) -> "tuple[Ticket, list[dict[str, Any]]]":
        try:
            record = json.loads(saved)
            if record["format"] > _FORMAT:
                raise UatsError("This sitting was saved by a newer version. Upgrade uats-pipeline.")
            if record["release"] != release:
                raise UatsError(
                    f"This sitting began on the release whose name ends in {record['release'][:8]}. Load that one "
                    "with load_release(path, version), which `uats releases` lists."
                )
            key, student = int(np.int64(int(record["key"]))), record.get("student")
            pretest = [(item_id, int(position)) for item_id, position in record.get("pretest", [])]
            ticket = cls(release, record["test"], key, record["available"], student, pretest)
            is_known = all(type(index) is int and 0 <= index < bank_size for index in ticket.available or [])
            if not (is_known and isinstance(student, str | None) and set(dict(pretest)) <= set(pretest_ids)):
                raise ValueError
            return ticket, [dict(stage) for stage in record["stages"]]
        except UatsError:
            raise
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise _not_a_sitting() from None


class Sitting:
    """Made by `Release.start` or `Release.resume`."""

    @torch.inference_mode()
    def __init__(
        self,
        test: AdaptiveTest,
        ticket: Ticket,
        item_ids: list[str],
        index: dict[str, int],
        pretest: Pretest,
        marking: Marking,
        reporting: Reporting,
    ) -> None:
        self._test, self._ticket, self._item_ids, self._index = test, ticket, item_ids, index
        # The loop needs a slot even when nothing is available.
        items = torch.arange(len(item_ids)) if ticket.available is None else torch.tensor(ticket.available or [0])
        count = 0 if ticket.available == [] else len(items)
        available = torch.full((1, len(items)), count > 0)
        self._state = test.start(Pool(items[None], available, torch.tensor([ticket.key]), count))
        self._stages: list[StageAnswers] = []
        self._waiting: list[str] = []
        self._open: Testlet | None = None
        self._pretest, self._unseeded, self._marking = pretest, dict(ticket.pretest), marking
        self._reason, self._reporting = int(self._state.stop_reason), reporting

    @property
    def finished(self) -> bool:
        return self._reason != StopReason.NOT_STOPPED and not self._waiting and not self._unseeded

    @property
    def stop_reason(self) -> str | None:
        return StopReason(self._reason).name.lower() if self.finished else None

    @property
    def ability(self) -> float:
        """From every stage that has been answered in full."""
        return self._state.belief.ability.item()

    @property
    def standard_error(self) -> float:
        return self._state.belief.standard_error.item()

    @property
    def scaled_score(self) -> float:
        """On the dataset's `scale`. With none, it is the ability."""
        return float(self._reporting.scale(self.ability))

    @property
    def scaled_standard_error(self) -> float:
        """The standard error of `scaled_score`."""
        return self._reporting.scale.sd * self.standard_error

    @property
    @torch.inference_mode()
    def pass_probability(self) -> float | None:
        """The chance that the student's total on the full form reaches the pass mark. None if there is no pass mark."""
        pass_mark = self._reporting.pass_mark
        return pass_mark.chance_in(self._state).item() if pass_mark else None

    @property
    def passed(self) -> bool | None:
        """Whether a pass is more probable than not. None until the sitting is finished, or if it scored no answer."""
        chance = self.pass_probability if self.finished and self._state.questions.item() else None
        return None if chance is None else chance >= 0.5

    @property
    def scores(self) -> dict[str, Any]:
        """What `uats score` reports of a student: the interval, the percentile, the expected mark and so on."""
        (row,) = self._reporting.scores(self._state.belief, self._record).to_dict("records")
        return row | ({"passed": self.passed} if "passed" in row else {})

    @property
    def skill_scores(self) -> pd.DataFrame:
        """By skill: `score`, `standard_error`, the `questions` asked in it, and whether it `adds_to_total`."""
        return self._reporting.skill_scores(self._state.belief, self._record).set_index("skill")

    @property
    def _record(self) -> Query:
        return Query(self._state.asked_items, self._state.answers, self._state.was_asked)

    @property
    def answers(self) -> dict[str, bool]:
        """Whether each item so far was answered correctly. `responses` has the marks."""
        return {item_id: answer.correct for item_id, answer in self.recorded.items()}

    @property
    def recorded(self) -> dict[str, Answer]:
        """Each answer so far as it was given: `correct`, with any `score`, `option` and `seconds`."""
        return {item_id: answer for stage in self._stages for item_id, answer in stage.items() if answer}

    @property
    def responses(self) -> pd.DataFrame:
        """The answers so far, pretest items included, as rows of a log: `student_id`, `item_id`, `correct`, `order`.

        There are `score` and `max_score` too if any item has marks, and `option` and `response_time_s` if they were
        given. A sitting that was started with no `student` has an id of its own.
        """
        student, rows = self._ticket.student, self._marking.rows(self.recorded)
        student_id = f"sitting-{self._ticket.key:x}" if student is None else student
        rows.insert(0, "student_id", student_id)
        return rows

    def next_items(self) -> list[str]:
        """The items of the current stage that await an answer, in any order. Asking twice changes nothing."""
        if not self._waiting and not self.finished:
            self._begin_stage()
        return list(self._waiting)

    def _begin_stage(self) -> None:
        """A pretest item is a stage of its own in a CAT, and otherwise one more item of its stage."""
        is_over, is_cat, place = self._reason != StopReason.NOT_STOPPED, self._test.nodes == 1, self._state.place
        due = [item for item, position in self._unseeded.items() if is_over or position < place + self._test.nodes]
        due, item_ids = due[:1] if is_cat else due, []
        if not (is_over or (due and is_cat)):
            with torch.inference_mode():
                self._state, self._open = self._test.pick(self._state)
            picks = zip(self._open.items.tolist()[0], self._open.is_asked.tolist()[0], strict=True)
            item_ids = [self._item_ids[item] for item, is_asked in picks if is_asked]
        for item_id in reversed(due):
            item_ids.insert(max(self._unseeded.pop(item_id) - place, 0), item_id)
        self._stages.append(dict.fromkeys(item_ids))
        self._waiting = item_ids

    def answer(
        self,
        item_id: str,
        correct: bool | None = None,
        *,
        score: float | None = None,
        option: str | None = None,
        seconds: float | None = None,
    ) -> None:
        """Record the answer to one of `next_items`. Give `correct` or `score`.

        Args:
            correct: True is full marks, and False is none.
            score: The mark, from 0 to the item's maximum.
            option, seconds: What the student chose, and how long it took. They go into `responses`, and are not scored.

        Raises:
            UatsError: If the item is not waiting, or the mark is outside its range. Nothing is changed.
        """
        item_id, waiting = str(item_id), self.next_items()
        if item_id not in waiting:
            if item_id in self.answers:
                raise UatsError(f"Item '{item_id}' has been answered already, and an answer cannot be changed.")
            state = "The sitting is finished" if self.finished else f"It is waiting for: {listed(waiting)}"
            raise UatsError(f"Item '{item_id}' was not asked. {state}.")
        stage = self._stages[-1]
        stage[item_id] = self._marking.answer(item_id, correct, score, option, seconds)
        self._waiting.remove(item_id)
        if self._waiting or self._open is None:
            return
        outcomes = [
            self._marking.credit(each, answer) for each, answer in stage.items() if answer and each in self._index
        ]
        outcomes += [0.0] * (self._open.slots.shape[1] - len(outcomes))
        with torch.inference_mode():
            self._state = self._test.record(self._state, self._open, torch.tensor([outcomes]))
        self._open, self._reason = None, int(self._state.stop_reason)
        if self._reason and self._unseeded:
            asked = self.answers
            self._unseeded = {each: at for each, at in self._unseeded.items() if self._pretest.may_follow(each, asked)}

    @torch.inference_mode()
    def predict(self, item_ids: Iterable[str]) -> np.ndarray:
        """The chance of a right answer to each, or its expected share of the marks. An unknown item gets the mean."""
        wanted = [item_ids] if isinstance(item_ids, str) else item_ids
        chances = self._test.model.predict(self._state.belief, torch.arange(len(self._item_ids))[None])[0].double()
        return np.append(chances.numpy(), chances.mean())[[self._index.get(str(each), -1) for each in wanted]]

    def to_json(self) -> str:
        """For `Release.resume`. It holds the answers, so keep it where the student cannot edit it."""
        # The key is text, because JSON numbers lose digits in some languages; and pairs keep their order anywhere.
        stages = [[(item, answer and answer.saved()) for item, answer in stage.items()] for stage in self._stages]
        return json.dumps({"format": _FORMAT, **vars(self._ticket), "key": str(self._ticket.key), "stages": stages})

    @torch.inference_mode()
    def restore(self, stages: list[dict[str, Any]]) -> None:
        """The saved picks are given again, not chosen again: another machine might round a near tie otherwise."""
        slot_of = {self._item_ids[item]: slot for slot, item in enumerate(self._state.pool.items[0].tolist())}
        for stage in stages:
            scored = [item_id for item_id in stage if self._unseeded.pop(item_id, None) is None]
            nodes = min(self._test.nodes, self._test.stopping.max_questions - self._state.place) if scored else 0
            if (
                self._waiting
                or not stage
                or (scored and self._reason)
                or len(scored) > nodes
                or set(scored) - slot_of.keys()
            ):
                raise _not_a_sitting()
            slots = [slot_of[item_id] for item_id in scored]
            for node in range(nodes):
                slot, is_asked = torch.tensor([[slots[min(node, len(slots) - 1)]]]), torch.tensor([[node < len(slots)]])
                if (allowance := self._state.allowance.admitting(slot) if is_asked else self._state.allowance) is None:
                    raise _not_a_sitting()
                self._state = self._state._replace(allowance=allowance)
                self._state, self._open = self._test.give(self._state, slot, is_asked)
            self._stages.append(dict.fromkeys(stage))
            self._waiting = list(stage)
            for item_id, saved in stage.items():
                if isinstance(saved, dict) and saved.keys() <= set(Answer._fields):
                    self.answer(item_id, **saved)
                elif saved is not None:
                    self.answer(item_id, saved)


def _not_a_sitting() -> UatsError:
    return UatsError("This is not a sitting of this release as to_json saved it. It may have been cut short or edited.")
