"""The rules that look at more than the ability: at the pass decision, and at what the selector has learned."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import Progress, Selector
from uats_pipeline.administration.masking import masked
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


@dataclass(frozen=True)
class LearnedStop(FixedLength):
    """Stops when the selector's zero edge outweighs every item that may be asked."""

    selector: Selector = field(kw_only=True)

    def _early(self, progress: Progress) -> tuple[StopReason, Tensor]:
        sittings = cast(Sittings, progress)
        scores, width = self.selector.scores(sittings), sittings.eligible.shape[1]
        return StopReason.NOT_WORTH_ASKING, scores[:, width] > masked(scores[:, :width], sittings.eligible).amax(1)
