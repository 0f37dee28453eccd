"""UATS's strong start: how much one more answer should lower the loss of predicting the bank."""

import numpy as np
import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.models.interface import Belief
from uats_pipeline.selection.information import answer_variance, quadratic_form

_REFERENCE_ITEMS = 128


class ExpectedLossReduction:
    """``w a'SHSa / (2 (1 + w a'Sa))``, for a belief with covariance S.

    H is the mean information of the bank's items, weighted by how often training students met them. It never
    looks at the student's own query items. A fixed, evenly spaced sample stands for a large bank.
    """

    def __init__(self, context: SelectorContext) -> None:
        self._model = context.model
        counts = context.bank.parameters["responses"].to_numpy()
        items = np.arange(len(counts))
        if len(counts) > _REFERENCE_ITEMS:
            marks = (np.arange(_REFERENCE_ITEMS) + 0.5) / _REFERENCE_ITEMS * counts.sum()
            items, counts = np.unique(np.searchsorted(np.cumsum(counts), marks), return_counts=True)
        self._items = torch.as_tensor(items, device=self._model.device)[None]
        self._shares = torch.as_tensor(counts / counts.sum(), dtype=torch.float32, device=self._model.device)

    def __call__(self, belief: Belief, items: Tensor) -> Tensor:
        logit, gradient = self._model.linearize(belief.mean, self._items)
        weighted = gradient * (answer_variance(logit) * self._shares)[..., None]
        covariance = belief.covariance
        payoff = covariance @ (weighted.mT @ gradient) @ covariance

        logit, gradient = self._model.linearize(belief.mean, items)
        variance = answer_variance(logit)
        shrinkage = quadratic_form(gradient, covariance).mul_(variance).add_(1)
        return quadratic_form(gradient, payoff / 2).mul_(variance).div_(shrinkage)
