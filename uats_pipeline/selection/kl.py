"""Kullback-Leibler information (Chang and Ying, 1996)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.sittings import Sittings

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)


class KlSelector:
    """The integral of ``KL(p(estimate) || p(t))`` over t within ``3 / sqrt(max(n, 1))`` of the estimate.

    In several dimensions, t is the overall ability, and the others stay at their estimates.
    """

    def __init__(self, context: SelectorContext) -> None:
        self._model = context.model

    def scores(self, sittings: Sittings) -> Tensor:
        estimate, items = sittings.belief.mean, sittings.pool.items
        reach = 3 / sittings.questions.clamp(min=1).to(estimate).sqrt()
        divergence_to, total = self._divergence_from(estimate, items), estimate.new_zeros(len(estimate), items.shape[1])
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            moved = estimate.clone()
            moved[:, 0] += node * reach
            total += weight * divergence_to(moved)
        return total * reach[:, None]

    def _divergence_from(self, estimate: Tensor, items: Tensor) -> Callable[[Tensor], Tensor]:
        model = self._model
        if model.has_partial_credit:
            chances = model.mark_curves(estimate, items).chances
            own = torch.xlogy(chances, chances).sum(0)
            return lambda moved: own - (chances * model.mark_curves(moved, items).chances.clamp(min=1e-30).log()).sum(0)
        logit, _ = model.linearize(estimate, items)
        miss, log_chance = (-logit).sigmoid(), logsigmoid(logit)

        def divergence_to(moved: Tensor) -> Tensor:
            other, _ = model.linearize(moved, items)
            return log_chance - logsigmoid(other) + miss * (other - logit)

        return divergence_to
