"""Stop after a set number of questions."""

from dataclasses import dataclass

from torch import Tensor

from uats_pipeline.administration.sittings import Sittings, StopReason


@dataclass(frozen=True)
class FixedLength:
    max_questions: int

    def reasons(self, sittings: Sittings) -> Tensor:
        return (sittings.questions >= self.max_questions) * int(StopReason.LENGTH_REACHED)
