"""Stop after some right answers in a row, as many tutors do. Only full marks count as right."""

from dataclasses import dataclass

from torch import Tensor

from uats_pipeline.administration.interfaces import Progress
from uats_pipeline.administration.sittings import StopReason
from uats_pipeline.stopping.fixed_length import FixedLength


@dataclass(frozen=True)
class RightInARow(FixedLength):
    streak: int = 3

    def _early(self, progress: Progress) -> tuple[StopReason, Tensor]:
        from_the_end = progress.was_asked.flip(1).cumsum(1).flip(1)
        return StopReason.RIGHT_IN_A_ROW, ((progress.answers == 1) & (from_the_end <= self.streak)).sum(
            1
        ) >= self.streak
