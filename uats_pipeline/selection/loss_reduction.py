"""UATS's strong start: how much one more answer should lower the goal's loss, for what it costs."""

import numpy as np
import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.sittings import Testlet
from uats_pipeline.models.algebra.small_matrices import along, diagonals, lookup, quadratic_form
from uats_pipeline.models.interface import Posterior

_REFERENCE_ITEMS = 128
VARIANCE_PER_LOG_LOSS = 8.0
"""For typical items, a fall in the variance of ability is this many times the fall in log loss that it brings."""


class ExpectedLossReduction:
    """``w a'SHSa / 2``, for a belief with covariance S, where `w` and `a` are from `ResponseModel.anticipate`.

    For a score or a decision, H picks out the overall ability, so that this is the fall in its variance. For the
    answers, H is the mean of ``w a a'`` over the bank, weighted by how often training students met each item. It
    never looks at the student's own query items. A fixed, evenly spaced sample stands for a large bank.
    """

    def __init__(self, context: SelectorContext) -> None:
        self._model, self._is_for_answers = context.model, context.aim.goal == "answers"
        costs = context.aim.costs(context.bank.parameters["item_id"])
        self._costs = None if costs is None else torch.as_tensor(costs, device=self._model.device)[None]
        counts = context.bank.evidence
        items = np.arange(len(counts))
        if len(counts) > _REFERENCE_ITEMS:
            marks = (np.arange(_REFERENCE_ITEMS) + 0.5) / _REFERENCE_ITEMS * counts.sum()
            items, counts = np.unique(np.searchsorted(np.cumsum(counts), marks), return_counts=True)
        self._items = torch.as_tensor(items, device=self._model.device)[None]
        self._shares = torch.as_tensor(counts / counts.sum(), dtype=torch.float32, device=self._model.device)

    def __call__(self, belief: Posterior, items: Tensor, testlet: Testlet | None = None) -> Tensor:
        """Within a testlet, S is what the covariance is expected to be once the earlier picks are answered."""
        covariance = belief.covariance if testlet is None else self._anticipated(belief, testlet)
        weight, direction = self._model.anticipate(belief, items)
        if testlet is not None:
            weight = weight / (1 - weight * quadratic_form(direction, belief.covariance - covariance))
        gain = weight * self._payoff(belief, covariance, direction)
        return gain if self._costs is None else gain / lookup(self._costs, items)

    def _payoff(self, belief: Posterior, covariance: Tensor, of_items: Tensor) -> Tensor:
        if self._is_for_answers:
            weight, direction = self._model.anticipate(belief, self._items)
            mean = (direction * (weight * self._shares)[..., None]).mT @ direction
            return quadratic_form(of_items, covariance @ mean @ covariance / 2)
        return along(of_items, covariance[:, 0] * VARIANCE_PER_LOG_LOSS**-0.5).square_()

    def _anticipated(self, belief: Posterior, testlet: Testlet) -> Tensor:
        weight, direction = self._model.anticipate(belief, testlet.items)
        precision = testlet.is_asked * weight / (1 - weight * quadratic_form(direction, belief.covariance))
        system = belief.covariance @ (direction * precision[..., None]).mT @ direction
        diagonals(system).add_(1)
        return torch.linalg.solve_ex(system, belief.covariance).result
