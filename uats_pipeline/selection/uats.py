"""UATS (Yu et al., 2024): a small network gives the structure weights of each question node."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.masking import masked
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.selection.balance import ResidualBalance
from uats_pipeline.selection.features import FEATURE_COUNT, TESTLET_FEATURE_COUNT, CandidateFeatures
from uats_pipeline.selection.loss_reduction import ExpectedLossReduction
from uats_pipeline.selection.network import NEVER, scores_of_slots, seeded

_HIDDEN = 32
# Makes the softmax prefer a 25% larger expected gain by about e to 1.
_SHARPNESS = 4.0
# A few weights act on the testlet's features directly, and must learn as fast as a whole layer does.
_DIRECT_GAIN = 16.0


class StructureNetwork(nn.Module):
    """Every output starts at zero."""

    def __init__(self, balance: ResidualBalance | None) -> None:
        super().__init__()
        self.balance = balance
        self.first, self.second = nn.Linear(FEATURE_COUNT, _HIDDEN), nn.Linear(_HIDDEN, _HIDDEN)
        self.output = nn.Linear(_HIDDEN, 1, bias=False)
        self.of_testlet = nn.Linear(TESTLET_FEATURE_COUNT, _HIDDEN + 1, bias=False)
        self.zero_edge = nn.Linear(_HIDDEN, 1)
        for parameter in (self.output.weight, self.of_testlet.weight, *self.zero_edge.parameters()):
            nn.init.zeros_(parameter)

    @property
    def is_silent(self) -> bool:
        """Whether every correction is zero, as before training, so that none need be computed."""
        parts = [self.output.weight, self.of_testlet.weight, *([self.balance.factors] if self.balance else [])]
        return self.output.weight.device.type == "cpu" and not any(part.any() for part in parts)

    def forward(self, features: Tensor, of_testlet: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each candidate's correction (S, K), and the hidden units behind it."""
        first, silu = self.first(features.flatten(0, 1)).unflatten(0, features.shape[:2]), nn.functional.silu
        if of_testlet is None:
            hidden = silu(self.second(silu(first)))
            return self.output(hidden)[..., 0], hidden
        added = self.of_testlet(of_testlet)
        hidden = silu(self.second(silu(first + added[..., 1:])))
        return self.output(hidden)[..., 0] + _DIRECT_GAIN * added[..., 0], hidden


def on_other_items(weights: dict[str, Tensor], rows: np.ndarray) -> dict[str, Tensor]:
    """A network's weights for a changed bank. `rows` has each item's place in the earlier one, or -1 if it is new."""
    if (factors := weights.get("balance.factors")) is None:
        return weights
    return weights | {"balance.factors": nn.functional.pad(factors, (0, 0, 0, 1))[torch.tensor(rows)]}


class UatsSelector:
    """``alpha = sharpness * (log expected loss reduction + network(features))``.

    The network starts at zero, so an untrained selector is the strong start alone. It corrects only the
    `shortlist` best candidates, so its cost does not grow with the bank. From a blank start there is no first
    term, and the network scores every candidate.

    With a `question_cost`, there is also the zero edge: at each node of a testlet but the first, or, if it `stops`,
    at every node of a CAT. Its weight starts at the log of the cost, so that an untrained testlet or test ends when no
    item is expected to save as much loss as it costs.
    """

    def __init__(
        self,
        context: SelectorContext,
        *,
        start: Literal["strong", "blank"] = "strong",
        shortlist: int = 32,
        question_cost: float = 0.0,
        stops: bool = False,
    ) -> None:
        self._strong_start = ExpectedLossReduction(context) if start == "strong" else None
        self._shortlist, self._question_cost, self._stops = shortlist, question_cost, stops
        self._features = CandidateFeatures(context)
        origin = context.model.prior(1).mean
        with seeded(context.seed):
            self.network = StructureNetwork(ResidualBalance(len(context.bank)) if origin.shape[1] == 1 else None).to(
                origin
            )

    def scores(self, sittings: Sittings) -> Tensor:
        with torch.no_grad():
            if self._strong_start and not self._question_cost and self.network.is_silent:
                gain = self._strong_start(sittings.belief, sittings.pool.items, sittings.testlet)
                return gain.clamp_(min=1e-30).log_().mul_(_SHARPNESS)
            return scores_of_slots(*self.structure_weights(sittings), sittings.eligible.shape[1])

    def structure_weights(self, sittings: Sittings) -> tuple[Tensor, Tensor]:
        """The candidates' slots (S, K), and their weights before the softmax, with any zero edge last."""
        with torch.no_grad():
            slots, start = self._candidates(sittings)
            items = sittings.pool.items_at(slots)
            features = self._features(sittings, items)
        correction, hidden = self.network.forward(*features)
        if self.network.balance is not None:
            correction = correction + self.network.balance.forward(sittings, items)
        is_eligible = sittings.eligible.gather(1, slots)
        alpha = torch.where(is_eligible, _SHARPNESS * (start + correction), NEVER)
        if not self._question_cost or (sittings.testlet is None and not self._stops):
            return slots, alpha
        # Measured from the candidates' mean, which the softmax among them leaves free to wander.
        share = is_eligible / is_eligible.sum(1, keepdim=True).clamp(min=1)
        learned = (share * (correction + self.network.zero_edge(hidden)[..., 0])).sum(1, keepdim=True)
        cost = math.log(self._question_cost) if self._strong_start else 0.0
        return slots, torch.cat([alpha, _SHARPNESS * (cost + learned)], dim=1)

    def _candidates(self, sittings: Sittings) -> tuple[Tensor, Tensor | float]:
        eligible = sittings.eligible
        if self._strong_start is None:
            return torch.arange(eligible.shape[1], device=eligible.device).expand_as(eligible), 0.0
        gain = masked(self._strong_start(sittings.belief, sittings.pool.items, sittings.testlet), eligible)
        # In slot order, so that ties fall the same way whatever the padding or the device.
        slots = gain.topk(min(self._shortlist, gain.shape[1]), sorted=False).indices.sort().values
        return slots, gain.gather(1, slots).clamp_(min=1e-30).log_()
