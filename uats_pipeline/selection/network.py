"""What the learned selectors share."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

NEVER = -1e30
# Up to this many bank items per candidate, scoring the whole bank beats gathering rows.
_WHOLE_BANK_RATIO = 40


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Layers made in this block start the same on every device, and leave the caller's generator alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def item_outputs(layer: nn.Linear, hidden: Tensor, items: Tensor) -> Tensor:
    """The outputs for `items` (S or 1, K) of a layer that has one unit for each item of the bank."""
    items = items.expand(len(hidden), -1)
    if layer.out_features <= _WHOLE_BANK_RATIO * items.shape[1]:
        return layer(hidden).gather(1, items)
    return (embedding(items, layer.weight) @ hidden[..., None] + embedding(items, layer.bias[:, None]))[..., 0]


def scores_of_slots(slots: Tensor, alpha: Tensor, width: int) -> Tensor:
    """A selector's scores, from those of a shortlist. A further column of `alpha` is the zero edge, and stays last."""
    listed = slots.shape[1]
    scores = alpha.new_full((len(alpha), width), NEVER).scatter_(1, slots, alpha[:, :listed])
    return scores if alpha.shape[1] == listed else torch.cat([scores, alpha[:, listed:]], dim=1)
