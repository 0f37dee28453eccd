"""Stop after a set number of questions."""

from dataclasses import dataclass

from torch import Tensor

from uats_pipeline.administration.interfaces import Progress
from uats_pipeline.administration.sittings import StopReason
from uats_pipeline.errors import UatsError


@dataclass(frozen=True)
class FixedLength:
    """Every other rule is this one, with a reason to stop sooner once `min_questions` have been answered."""

    max_questions: int
    min_questions: int = 1

    def __post_init__(self) -> None:
        if not 1 <= self.min_questions <= self.max_questions:
            raise UatsError(
                f"A stopping rule needs 1 <= min_questions <= max_questions, not {self.min_questions} and "
                f"{self.max_questions}."
            )

    @property
    def earliest_stop(self) -> int:
        return self.max_questions if type(self) is FixedLength else self.min_questions

    def reasons(self, progress: Progress) -> Tensor:
        at_length = (progress.questions >= self.max_questions) * int(StopReason.LENGTH_REACHED)
        if (early := self._early(progress)) is None:
            return at_length
        reason, is_met = early
        return at_length.masked_fill(is_met & (progress.questions >= self.min_questions), reason)

    def _early(self, progress: Progress) -> tuple[StopReason, Tensor] | None:
        """A reason to stop, and whom it holds for."""
        return None
