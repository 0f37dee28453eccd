"""What the test loop asks of selectors, stopping rules and the source of answers.

The third interface, the response model, is in `uats_pipeline.models.interface`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import ResponseModel


class Selector(Protocol):
    def scores(self, sittings: Sittings) -> Tensor:
        """A number for each slot, (S, C). The loop asks the eligible slot with the highest."""


@dataclass(frozen=True)
class SelectorContext:
    """What every selector is made from. `model` is `bank`'s response model on the device in use."""

    bank: Bank
    model: ResponseModel
    seed: int


class StoppingRule(Protocol):
    @property
    def max_questions(self) -> int:
        """No test runs longer."""

    def reasons(self, sittings: Sittings) -> Tensor:
        """A `StopReason` for each student, (S,)."""


AnswerSource = Callable[[Tensor], Tensor]
"""Takes the slots asked, (S, 1), and gives 0.0 or 1.0 for each."""
