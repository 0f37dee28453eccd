"""Stop when it is probable enough which side of a cut the student is on."""

from dataclasses import dataclass

from torch import Tensor

from uats_pipeline.administration.interfaces import Progress
from uats_pipeline.administration.sittings import StopReason
from uats_pipeline.stopping.fixed_length import FixedLength


@dataclass(frozen=True)
class Confidence(FixedLength):
    """`cut` is on the scale of the belief: an ability in a CAT, and an accuracy or a level in practice."""

    cut: float = 0.0
    confidence: float = 0.9

    def _early(self, progress: Progress) -> tuple[StopReason, Tensor]:
        chance = progress.belief.chance_above(self.cut).view(len(progress.questions), -1)
        return StopReason.CONFIDENT, (chance >= self.confidence).all(1) | (chance <= 1 - self.confidence).all(1)
