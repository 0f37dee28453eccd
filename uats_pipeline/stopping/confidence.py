"""Stop when it is probable enough which side of a cut the student is on."""

from dataclasses import dataclass

from torch import Tensor

from uats_pipeline.administration.interfaces import Progress
from uats_pipeline.administration.sittings import StopReason
from uats_pipeline.stopping.fixed_length import FixedLength


@dataclass(frozen=True)
class Confidence(FixedLength):
    """`cut` is on the scale of the belief: an ability in a CAT, and an accuracy or a level in practice.

    A prior may be sure enough by itself. It decides nothing until the student's own answers point the same way,
    unless the rule `trusts_prior`.
    """

    cut: float = 0.0
    confidence: float = 0.9
    trusts_prior: bool = False

    def _early(self, progress: Progress) -> tuple[StopReason, Tensor]:
        chance, before = (
            belief.chance_above(self.cut).view(len(progress.questions), -1)
            for belief in (progress.belief, progress.belief if self.trusts_prior else progress.prior)
        )
        return StopReason.CONFIDENT, is_sure(chance, before, self.confidence)


def is_sure(chance: Tensor, before: Tensor, confidence: float) -> Tensor:
    """Whether all the chances along the last axis are that far toward one side, and no less far than `before`."""
    is_above, is_below = chance >= before.clamp(min=confidence), chance <= before.clamp(max=1 - confidence)
    return is_above.all(-1) | is_below.all(-1)
