"""Stop when it is probable enough whether the student would pass the full form."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import Progress
from uats_pipeline.administration.sittings import Sittings, StopReason
from uats_pipeline.stopping.confidence import is_sure
from uats_pipeline.stopping.fixed_length import FixedLength


@dataclass(frozen=True)
class SureOfDecision(FixedLength):
    """Stops when a pass, or a fail, is probable enough, and no less so than it was before any answer."""

    confidence: float = 0.95
    chance_of_passing: Callable[[Sittings], Tensor] = field(kw_only=True)

    def _early(self, progress: Progress) -> tuple[StopReason, Tensor]:
        now = cast(Sittings, progress)
        before = now._replace(belief=now.prior, was_asked=torch.zeros_like(now.was_asked))
        chance, at_first = (self.chance_of_passing(each)[:, None] for each in (now, before))
        return StopReason.CONFIDENT, is_sure(chance, at_first, self.confidence)
