"""The state of a batch of tests. Shapes: S students, C slots for candidate items, T questions so far."""

from dataclasses import dataclass
from enum import IntEnum

from torch import Tensor

from uats_pipeline.models.interface import Belief


class StopReason(IntEnum):
    NOT_STOPPED = 0
    LENGTH_REACHED = 1
    NO_ITEMS_LEFT = 2


@dataclass(frozen=True)
class Pool:
    """The items that each student may be asked.

    Attributes:
        items: The bank index in each slot, (S, C), or (1, C) when all students share them.
        available: False for padding, (S, C).
        student_keys: Seeds each student's random choices, (S,).
    """

    items: Tensor
    available: Tensor
    student_keys: Tensor

    def items_at(self, slots: Tensor) -> Tensor:
        return self.items.expand_as(self.available).gather(1, slots)


@dataclass(frozen=True)
class Sittings:
    """All that a selector or a stopping rule may see. No unasked answer is in it, so none can leak.

    Attributes:
        eligible: The slots that may be asked next, (S, C).
        asked_items: Bank indices, (S, T).
        answers: 0.0 or 1.0, (S, T).
        was_asked: False at the steps after a student's test ended, (S, T).
        stop_reason: A `StopReason` for each student, (S,).
    """

    belief: Belief
    pool: Pool
    eligible: Tensor
    asked_items: Tensor
    answers: Tensor
    was_asked: Tensor
    stop_reason: Tensor

    @property
    def questions(self) -> Tensor:
        """How many questions each student has answered, (S,)."""
        return self.was_asked.sum(1)

    @property
    def active(self) -> Tensor:
        return self.stop_reason == StopReason.NOT_STOPPED
