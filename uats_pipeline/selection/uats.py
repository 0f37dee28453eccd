"""UATS with one question node (Yu et al., 2024): a small network gives the structure weights."""

from typing import Literal

import torch
from torch import Tensor, nn

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.selection.features import FEATURE_COUNT, CandidateFeatures
from uats_pipeline.selection.loss_reduction import ExpectedLossReduction

_HIDDEN = 32
# Makes the softmax prefer a 25% larger expected gain by about e to 1.
_SHARPNESS = 4.0
_NEVER = -1e30


class UatsSelector:
    """``alpha = sharpness * (log expected loss reduction + network(features))``.

    The network starts at zero, so an untrained selector is the strong start alone. It corrects only the
    `shortlist` best candidates, so its cost does not grow with the bank. From a blank start there is no first
    term, and the network scores every candidate.
    """

    def __init__(
        self, context: SelectorContext, *, start: Literal["strong", "blank"] = "strong", shortlist: int = 32
    ) -> None:
        self._strong_start = ExpectedLossReduction(context) if start == "strong" else None
        self._shortlist = shortlist
        self._features = CandidateFeatures(context)
        self.network = _network(context.seed).to(context.model.prior(1).mean)

    def scores(self, sittings: Sittings) -> Tensor:
        slots, alpha = self.structure_weights(sittings)
        return alpha.new_full(sittings.eligible.shape, _NEVER).scatter_(1, slots, alpha)

    def structure_weights(self, sittings: Sittings) -> tuple[Tensor, Tensor]:
        """The candidates' slots, and their weights before the softmax, both (S, K)."""
        eligible = sittings.eligible
        with torch.no_grad():
            if self._strong_start is None:
                slots = torch.arange(eligible.shape[1], device=eligible.device).expand_as(eligible)
                start: Tensor | float = 0.0
            else:
                gain = self._strong_start(sittings.belief, sittings.pool.items).masked_fill_(~eligible, -1)
                gain, slots = gain.topk(min(self._shortlist, gain.shape[1]), sorted=False)
                # In slot order, so that ties fall the same way whatever the padding or the device.
                slots, order = slots.sort()
                start = gain.gather(1, order).clamp(min=1e-30).log()
            features = self._features(sittings, sittings.pool.items_at(slots))
        alpha = _SHARPNESS * (start + self.network(features)[..., 0])
        return slots, alpha.masked_fill(~eligible.gather(1, slots), _NEVER)


def _network(seed: int) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        hidden = [nn.Linear(FEATURE_COUNT, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.SiLU()]
        output = nn.Linear(_HIDDEN, 1, bias=False)
    nn.init.zeros_(output.weight)
    return nn.Sequential(*hidden, output)
