"""Stop when the estimate is precise enough."""

from dataclasses import dataclass

from torch import Tensor

from uats_pipeline.administration.interfaces import Progress
from uats_pipeline.administration.sittings import StopReason
from uats_pipeline.stopping.fixed_length import FixedLength


@dataclass(frozen=True)
class SmallError(FixedLength):
    standard_error: float = 0.35

    def _early(self, progress: Progress) -> tuple[StopReason, Tensor]:
        errors = progress.belief.standard_error.view(len(progress.questions), -1)
        return StopReason.PRECISE_ENOUGH, errors.amax(1) <= self.standard_error
