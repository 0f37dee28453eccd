"""Bounded ability estimation (Zhuang et al., 2023): ask the items whose gradients stand best for the whole pool's."""

import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.base.hashing import mix, salt, uniform

SAMPLED = 64
_CELLS_AT_ONCE = 2**19


class BecatSelector:
    """Minimise ``sum_i min over asked j of D(i, j)``, where i runs over the student's pool, or a sample of 64.

    An item with partial credit stands as one that is right or wrong, with the same expected credit and information.
    """

    def __init__(self, context: SelectorContext) -> None:
        self._model, self._salt = context.model, salt("becat", context.seed)

    def scores(self, sittings: Sittings) -> Tensor:
        pool, width = sittings.pool, sittings.eligible.shape[1]
        draws = uniform(mix(mix(pool.student_keys, self._salt)[:, None], pool.items)) * pool.available
        draws, sampled = draws.topk(min(SAMPLED, width))
        asked, counted = sittings.given
        # The asked items go after the candidates, so that one pass finds the distances to both.
        items = torch.cat([pool.items.expand(len(asked), -1), asked], dim=1)
        logit, gradient = self._model.linearize(sittings.belief.mean, items)
        if self._model.has_partial_credit:
            gradient = gradient * self._model.mark_curves(sittings.belief.mean, items).trials.sqrt()[..., None]
        rows = max(_CELLS_AT_ONCE // (items.shape[1] * sampled.shape[1]), 1) if items.is_cpu else len(items)
        parts = (part.split(rows) for part in (items, logit.sigmoid(), gradient, sampled, draws > 0, counted))
        return torch.cat([-_uncovered(*part) for part in zip(*parts, strict=True)])


def gradient_distances(chance: Tensor, gradient: Tensor, other_chance: Tensor, other_gradient: Tensor) -> Tensor:
    """The expectation of ``|g_i(y) - g_j(y')|``, (S, I, J), where ``g(y) = (p - y) gradient``."""
    total = chance.new_zeros(len(chance), chance.shape[1], other_chance.shape[1])
    for weight, residual in ((chance, chance - 1), (1 - chance, chance)):
        first = residual[..., None] * gradient
        for other_weight, other_residual in ((other_chance, other_chance - 1), (1 - other_chance, other_chance)):
            second = other_residual[..., None] * other_gradient
            distance = (first - second.mT).abs_() if gradient.shape[2] == 1 else torch.cdist(first, second)
            total.addcmul_(distance.mul_(weight[..., None]), other_weight[:, None])
    return total


def _uncovered(
    items: Tensor, chance: Tensor, gradient: Tensor, sampled: Tensor, is_real: Tensor, counted: Tensor
) -> Tensor:
    width = items.shape[1] - counted.shape[1]
    distances = gradient_distances(
        chance.gather(1, sampled), gradient.take_along_dim(sampled[..., None], dim=1), chance, gradient
    )
    distances *= (items.gather(1, sampled)[..., None] != items[:, None]) & is_real[..., None]
    if not counted.shape[1]:
        return distances.sum(1)
    nearest = torch.where(counted[:, None], distances[..., width:], torch.inf).amin(2, keepdim=True)
    return distances[..., :width].minimum(nearest).sum(1)
