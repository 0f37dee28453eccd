"""One student's live test: the batched loop, with a batch of one and answers that arrive by call."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Pool, StopReason, Testlet
from uats_pipeline.errors import UatsError, listed

_FORMAT = 1
Stage = dict[str, bool | None]
"""A stage's items in the order asked, each with its answer, or None while there is none."""


@dataclass(frozen=True)
class Ticket:
    """What a sitting began with. `available` holds bank indices, and `key` seeds its random choices."""

    release: str
    test: str
    key: int
    available: list[int] | None

    @classmethod
    def parse(cls, saved: str | bytes, release: str, bank_size: int) -> "tuple[Ticket, list[Stage]]":
        try:
            record = json.loads(saved)
            if record["format"] > _FORMAT:
                raise UatsError("This sitting was saved by a newer version. Upgrade uats-pipeline.")
            if record["release"] != release:
                raise UatsError(
                    f"This sitting began on the release whose name ends in {record['release'][:8]}. Load that one "
                    "with load_release(path, version), which `uats releases` lists."
                )
            ticket = cls(release, record["test"], int(np.int64(int(record["key"]))), record["available"])
            if not all(type(index) is int and 0 <= index < bank_size for index in ticket.available or []):
                raise ValueError
            return ticket, [dict(stage) for stage in record["stages"]]
        except UatsError:
            raise
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise _not_a_sitting() from None


class Sitting:
    """Made by `Release.start` or `Release.resume`."""

    @torch.inference_mode()
    def __init__(self, test: AdaptiveTest, ticket: Ticket, item_ids: list[str], index: dict[str, int]) -> None:
        self._test, self._ticket, self._item_ids, self._index = test, ticket, item_ids, index
        # The loop needs a slot even when nothing is available.
        items = torch.arange(len(item_ids)) if ticket.available is None else torch.tensor(ticket.available or [0])
        count = 0 if ticket.available == [] else len(items)
        available = torch.full((1, len(items)), count > 0)
        self._state = test.start(Pool(items[None], available, torch.tensor([ticket.key]), count))
        self._stages: list[Stage] = []
        self._open: Testlet | None = None
        self._reason = int(self._state.stop_reason)

    @property
    def finished(self) -> bool:
        return self._reason != StopReason.NOT_STOPPED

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
    def answers(self) -> dict[str, bool]:
        return {item_id: right for stage in self._stages for item_id, right in stage.items() if right is not None}

    def next_items(self) -> list[str]:
        """The items of the current stage that await an answer, in any order. Asking twice changes nothing."""
        if self.finished:
            return []
        if self._open is None:
            with torch.inference_mode():
                self._state, self._open = self._test.pick(self._state)
            picks = zip(self._open.items.tolist()[0], self._open.is_asked.tolist()[0], strict=True)
            self._stages.append({self._item_ids[item]: None for item, is_asked in picks if is_asked})
        return [item_id for item_id, right in self._stages[-1].items() if right is None]

    def answer(self, item_id: str, correct: bool) -> None:
        item_id, waiting = str(item_id), self.next_items()
        if item_id not in waiting:
            if item_id in self.answers:
                raise UatsError(f"Item '{item_id}' has been answered already, and an answer cannot be changed.")
            state = "The sitting is finished" if self.finished else f"It is waiting for: {listed(waiting)}"
            raise UatsError(f"Item '{item_id}' was not asked. {state}.")
        if not isinstance(correct, int | float | np.bool_ | np.number) or correct not in (0, 1):
            raise UatsError(f"correct is {correct!r}. It must be True or False.")
        stage = self._stages[-1]
        stage[item_id] = bool(correct)
        if len(waiting) == 1 and self._open is not None:
            outcomes = [*map(float, stage.values()), *[0.0] * (self._open.slots.shape[1] - len(stage))]  # type: ignore[arg-type]
            with torch.inference_mode():
                self._state = self._test.record(self._state, self._open, torch.tensor([outcomes]))
            self._open, self._reason = None, int(self._state.stop_reason)

    @torch.inference_mode()
    def predict(self, item_ids: Iterable[str]) -> np.ndarray:
        """The chance of a right answer to each. An item that the bank lacks gets the mean over the bank."""
        wanted = [item_ids] if isinstance(item_ids, str) else item_ids
        chances = self._test.model.predict(self._state.belief, torch.arange(len(self._item_ids))[None])[0].double()
        return np.append(chances.numpy(), chances.mean())[[self._index.get(str(each), -1) for each in wanted]]

    def to_json(self) -> str:
        """For `Release.resume`. It holds the answers, so keep it where the student cannot edit it."""
        # The key is text, because JSON numbers lose digits in some languages; and pairs keep their order anywhere.
        stages = [list(stage.items()) for stage in self._stages]
        return json.dumps({"format": _FORMAT, **vars(self._ticket), "key": str(self._ticket.key), "stages": stages})

    @torch.inference_mode()
    def restore(self, stages: list[dict[str, Any]]) -> None:
        """The saved picks are given again, not chosen again: another machine might round a near tie otherwise."""
        slot_of = {self._item_ids[item]: slot for slot, item in enumerate(self._state.pool.items[0].tolist())}
        for stage in stages:
            nodes = min(self._test.nodes, self._test.stopping.max_questions - self._state.place)
            if self.finished or self._open or not 0 < len(stage) <= nodes or not stage.keys() <= slot_of.keys():
                raise _not_a_sitting()
            slots = [slot_of[item_id] for item_id in stage]
            for node in range(nodes):
                slot, is_asked = torch.tensor([[slots[min(node, len(slots) - 1)]]]), torch.tensor([[node < len(slots)]])
                if is_asked and not self._state.eligible.gather(1, slot):
                    raise _not_a_sitting()
                self._state, self._open = self._test.give(self._state, slot, is_asked)
            self._stages.append(dict.fromkeys(stage))
            for item_id, correct in stage.items():
                if correct is not None:
                    self.answer(item_id, correct)


def _not_a_sitting() -> UatsError:
    return UatsError("This is not a sitting of this release as to_json saved it. It may have been cut short or edited.")
