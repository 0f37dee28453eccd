"""What the test loop asks of selectors, stopping rules and the source of answers.

The third interface, the response model, is in `uats_pipeline.models.interface`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from torch import Tensor

from uats_pipeline.administration.aim import Aim
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import Estimate, ResponseModel


class Selector(Protocol):
    def scores(self, sittings: Sittings) -> Tensor:
        """A number for each slot, (S, C). The loop asks the eligible slot with the highest.

        There may be one more column: the score of asking nothing more. After a stage's first node, it ends the stage.
        """


class Shortlist(NamedTuple):
    """A few `slots` in ascending order with their `scores`, (S, K). No other slot scores above `ceiling`, (S, 1).

    A selector may have a method `sure_shortlist`, which takes the sittings and gives one of these or None. It saves
    scoring every slot, and changes no pick.
    """

    slots: Tensor
    scores: Tensor
    ceiling: Tensor


@dataclass(frozen=True)
class SelectorContext:
    """What every selector is made from. `model` is `bank`'s response model on the device in use."""

    bank: Bank
    model: ResponseModel
    seed: int
    aim: Aim = Aim()


class Progress(Protocol):
    """What a stopping rule sees, of an adaptive test or of practice in one skill. `Sittings` describes each part."""

    @property
    def belief(self) -> Estimate: ...

    @property
    def prior(self) -> Estimate: ...

    @property
    def earlier(self) -> tuple[Estimate, ...]: ...

    @property
    def questions(self) -> Tensor: ...

    @property
    def answers(self) -> Tensor: ...

    @property
    def was_asked(self) -> Tensor: ...


class StoppingRule(Protocol):
    @property
    def max_questions(self) -> int:
        """No test runs longer."""

    @property
    def earliest_stop(self) -> int:
        """The rule stops nobody who has had fewer questions."""

    def reasons(self, progress: Progress) -> Tensor:
        """A `StopReason` for each student, (S,)."""


AnswerSource = Callable[[Tensor], Tensor]
"""Takes the slots asked, (S, M), and gives the credit for each: the mark as a share of the maximum."""
