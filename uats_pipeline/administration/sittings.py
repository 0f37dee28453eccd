"""The state of a batch of tests. Shapes: S students, C slots for candidate items, T places for questions so far."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from uats_pipeline.models.algebra.small_matrices import lookup
from uats_pipeline.models.interface import Estimate, Posterior


class StopReason(IntEnum):
    NOT_STOPPED = 0
    LENGTH_REACHED = 1
    NO_ITEMS_LEFT = 2
    SETTLED = 3
    PRECISE_ENOUGH = 4
    CONFIDENT = 5
    RIGHT_IN_A_ROW = 6
    NOT_WORTH_ASKING = 7


@dataclass(frozen=True)
class Pool:
    """The items that each student may be asked.

    Attributes:
        items: The bank index in each slot, (S, C), or (1, C) when all students share them.
        available: False for padding, (S, C).
        student_keys: Seeds each student's random choices, (S,).
        assured: Every student has at least this many available, which spares the loop from counting.
    """

    items: Tensor
    available: Tensor
    student_keys: Tensor
    assured: int = 0

    def items_at(self, slots: Tensor) -> Tensor:
        return lookup(self.items, slots)


class Allowance(Protocol):
    """What may still be asked."""

    @property
    def eligible(self) -> Tensor:
        """The slots that may be asked next, (S, C)."""

    @property
    def owes(self) -> Tensor | None:
        """Whose test is short of a content minimum, and so may not end early, (S,). None if there are none."""

    def after(self, slots: Tensor, is_asked: Tensor) -> "Allowance":
        """Once each student has been given one slot, both (S, 1)."""

    def replanned(self, belief: Estimate, is_active: Tensor) -> "Allowance":
        """With the rest of each test planned anew for what is now known of the student."""

    def toward(self, items: Tensor) -> "Allowance":
        """With the rest of each test planned around these bank indices, (S, places to come)."""

    def admitting(self, slot: Tensor) -> "Allowance | None":
        """For one student: an allowance under which this slot (1, 1) may be given, if the blueprint has any."""


class Unasked(NamedTuple):
    """The allowance of a test with no constraints."""

    eligible: Tensor
    owes: None = None

    def after(self, slots: Tensor, is_asked: Tensor) -> "Unasked":
        return Unasked(self.eligible.scatter(1, slots, self.eligible.gather(1, slots) > is_asked))

    def replanned(self, belief: Estimate, is_active: Tensor) -> "Unasked":
        return self

    def toward(self, items: Tensor) -> "Unasked":
        return self

    def admitting(self, slot: Tensor) -> "Unasked | None":
        return self if self.eligible.gather(1, slot) else None


class Testlet(NamedTuple):
    """The picks of one stage, each (S, nodes so far). `is_asked` is False where a node asks nothing."""

    slots: Tensor
    items: Tensor
    is_asked: Tensor


class Sittings(NamedTuple):
    """All that a selector or a stopping rule may see. No unasked answer is in it, so none can leak.

    Attributes:
        prior: The belief before any answer.
        earlier: The beliefs before each of the last two stages, the latest last.
        asked_items: Bank indices, (S, T).
        answers: Each mark as a share of the maximum, so 0.0 or 1.0 for an item that is right or wrong, (S, T).
        was_asked: False at the places where a student was asked nothing, (S, T).
        questions: How many each student has answered, (S,).
        stop_reason: A `StopReason` for each student, (S,).
        stage: How many stages have been answered.
        testlet: What has been picked for the next stage, if anything.
    """

    belief: Posterior
    prior: Posterior
    earlier: tuple[Posterior, ...]
    pool: Pool
    allowance: Allowance
    asked_items: Tensor
    answers: Tensor
    was_asked: Tensor
    questions: Tensor
    stop_reason: Tensor
    stage: int = 0
    testlet: Testlet | None = None

    @property
    def eligible(self) -> Tensor:
        return self.allowance.eligible

    @property
    def active(self) -> Tensor:
        return self.stop_reason.logical_not()

    @property
    def given(self) -> tuple[Tensor, Tensor]:
        """`asked_items` and `was_asked`, followed by the picks that await their answers."""
        if self.testlet is None:
            return self.asked_items, self.was_asked
        items = torch.cat([self.asked_items, self.testlet.items], dim=1)
        return items, torch.cat([self.was_asked, self.testlet.is_asked], dim=1)

    @property
    def node(self) -> int:
        """The number of the node that picks next, from 0 in each stage."""
        return 0 if self.testlet is None else self.testlet.slots.shape[1]

    @property
    def place(self) -> int:
        """The same, counted through the whole test."""
        return self.asked_items.shape[1] + self.node
