"""Stop when the selector has learned that no question is worth its cost."""

from dataclasses import dataclass, field
from typing import cast

from torch import Tensor

from uats_pipeline.administration.interfaces import Progress, Selector
from uats_pipeline.administration.masking import masked
from uats_pipeline.administration.sittings import Sittings, StopReason
from uats_pipeline.stopping.fixed_length import FixedLength


@dataclass(frozen=True)
class LearnedStop(FixedLength):
    """Stops when the selector's zero edge outweighs every item that may be asked."""

    selector: Selector = field(kw_only=True)

    def _early(self, progress: Progress) -> tuple[StopReason, Tensor]:
        sittings = cast(Sittings, progress)
        scores, width = self.selector.scores(sittings), sittings.eligible.shape[1]
        return StopReason.NOT_WORTH_ASKING, scores[:, width] > masked(scores[:, :width], sittings.eligible).amax(1)
