"""NCAT (Zhuang et al., 2022): a Q-network that attends to the right and the wrong answers, and across them.

It has no third list for partial credit, so half the marks or more count as right. The ability still uses every mark.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.selection.network import NEVER, item_outputs, seeded

_WIDTH = 48
_HIDDEN = 512
# An item's 512 weights would fit the noise in its few rewards long before its bias had learned their mean.
_ITEM_GAIN = 0.01


class _Channel(nn.Module):
    """One list of items: embeddings, after a dummy first token, and one block of self-attention."""

    def __init__(self, items: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(items + 1, _WIDTH)
        nn.init.normal_(self.embedding.weight, std=0.02)
        self.projection = nn.Linear(_WIDTH, 3 * _WIDTH)
        self.feed_forward = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH))

    def forward(self, tokens: Tensor, is_listed: Tensor) -> tuple[Tensor, Tensor]:
        embedded = self.embedding(tokens)
        query, key, value = self.projection(embedded).chunk(3, dim=-1)
        attended = embedded + _attend(query @ key.mT, value, is_listed)
        return embedded, attended + self.feed_forward(attended)


class NcatNetwork(nn.Module):
    def __init__(self, items: int) -> None:
        super().__init__()
        self.right, self.wrong = _Channel(items), _Channel(items)
        self.contradiction = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.hidden, self.output = nn.Linear(4 * _WIDTH, _HIDDEN), nn.Linear(_HIDDEN, items)
        # What all items share in a state. Without it, each item's unit would have to learn that by itself.
        self.shared = nn.Linear(_HIDDEN, 1)
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)

    def forward(self, asked: Tensor, answers: Tensor, was_asked: Tensor, candidates: Tensor) -> Tensor:
        """The Q-value of each candidate. Both lists run over all the places, each masking what is not its own."""
        tokens = pad(asked + 1, (1, 0))
        in_right, in_wrong = (pad(was_asked & side, (1, 0), value=True) for side in (answers >= 0.5, answers < 0.5))
        (right, right_attended), (wrong, wrong_attended) = self.right(tokens, in_right), self.wrong(tokens, in_wrong)
        conflict = self.contradiction(right) @ wrong.mT
        pooled = [
            _mean(right_attended, in_right),
            _mean(wrong_attended, in_wrong),
            _mean(_attend(conflict, wrong, in_wrong), in_right),
            _mean(_attend(conflict.mT, right, in_right), in_wrong),
        ]
        hidden = self.hidden(torch.cat(pooled, dim=1)).relu()
        return item_outputs(self.output, _ITEM_GAIN * hidden, candidates) + self.shared(hidden)


class NcatSelector:
    def __init__(self, context: SelectorContext) -> None:
        with seeded(context.seed):
            self.network = NcatNetwork(len(context.bank)).to(context.model.prior(1).mean)

    def scores(self, sittings: Sittings) -> Tensor:
        with torch.no_grad():
            return self.network(sittings.asked_items, sittings.answers, sittings.was_asked, sittings.pool.items)


def _attend(affinity: Tensor, values: Tensor, is_listed: Tensor) -> Tensor:
    return (affinity * _WIDTH**-0.5).masked_fill(~is_listed[:, None], NEVER).softmax(-1) @ values


def _mean(values: Tensor, is_listed: Tensor) -> Tensor:
    return ((is_listed / is_listed.sum(1, keepdim=True)).to(values)[:, None] @ values)[:, 0]
