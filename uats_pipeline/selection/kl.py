"""Kullback-Leibler information (Chang and Ying, 1996)."""

import numpy as np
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
        logit, _ = self._model.linearize(estimate, items)
        miss, log_chance = (-logit).sigmoid(), logsigmoid(logit)
        total = logit.new_zeros(logit.shape)
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            moved = estimate.clone()
            moved[:, 0] += node * reach
            other, _ = self._model.linearize(moved, items)
            total += weight * (log_chance - logsigmoid(other) + miss * (other - logit))
        return total * reach[:, None]
