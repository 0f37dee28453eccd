"""BOBCAT (Ghosh and Lan, 2021): a network from the answers so far to one score for each item of the bank."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.selection.network import NEVER, item_outputs, seeded

_HIDDEN = 256


class BobcatNetwork(nn.Module):
    """The state has an entry for each item: from -1 for no marks to 1 for full marks, and 0 if not asked."""

    def __init__(self, items: int) -> None:
        super().__init__()
        # The first layer, stored by item: the state is nearly all zeros, so its product is a sum of a few rows.
        self.rows = nn.Parameter(nn.Linear(items, _HIDDEN).weight.detach().T.contiguous())
        self.bias = nn.Parameter(torch.zeros(_HIDDEN))
        self.second, self.output = nn.Linear(_HIDDEN, _HIDDEN), nn.Linear(_HIDDEN, items)

    def forward(self, asked: Tensor, signs: Tensor, candidates: Tensor) -> Tensor:
        first = (signs[:, None] @ embedding(asked, self.rows))[:, 0] + self.bias
        return item_outputs(self.output, self.second(first).tanh(), candidates)


class BobcatSelector:
    def __init__(self, context: SelectorContext) -> None:
        with seeded(context.seed):
            self.network = BobcatNetwork(len(context.bank)).to(context.model.prior(1).mean)

    def scores(self, sittings: Sittings) -> Tensor:
        with torch.no_grad():
            return self.structure_weights(sittings)[1]

    def structure_weights(self, sittings: Sittings) -> tuple[Tensor, Tensor]:
        """Every slot, and its weight before the softmax, both (S, C)."""
        eligible, signs = sittings.eligible, (2 * sittings.answers - 1) * sittings.was_asked
        alpha = self.network(sittings.asked_items, signs, sittings.pool.items).masked_fill(~eligible, NEVER)
        return torch.arange(eligible.shape[1], device=eligible.device).expand_as(eligible), alpha
