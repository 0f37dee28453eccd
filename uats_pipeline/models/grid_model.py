"""A one-dimensional logistic response model whose belief is the exact posterior on a grid."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding, embedding_bag

from uats_pipeline.models.logistic_items import LogisticItems, log_chances
from uats_pipeline.models.overall import NormalEstimate

NODES = 121
ABILITY_LIMIT = 6.0
# Up to this many bank items per wanted item, predicting the whole bank beats gathering rows.
_WHOLE_BANK_RATIO = 12


@dataclass(frozen=True)
class GridBelief(NormalEstimate):
    """`log_weights` (S, nodes) is kept in logs, so any number of answers is safe from underflow."""

    log_weights: Tensor
    grid: Tensor

    @cached_property
    def weights(self) -> Tensor:
        # The floor keeps denormal numbers, which are slow, out of later products.
        return self.log_weights.clamp(min=-50.0).exp()

    @cached_property
    def ability(self) -> Tensor:
        return self.weights @ self.grid

    @cached_property
    def standard_error(self) -> Tensor:
        variance = (self.weights * (self.grid - self.ability[:, None]).square()).sum(1)
        # A posterior narrower than the grid can sit on one node; it is still known only to that node's cell.
        return variance.clamp(min=(2 * ABILITY_LIMIT / (NODES - 1)) ** 2 / 12).sqrt()

    @property
    def mean(self) -> Tensor:
        return self.ability[:, None]

    @property
    def covariance(self) -> Tensor:
        return self.standard_error.square()[:, None, None]


class GridModel(LogisticItems):
    def __init__(self, loadings: Tensor, intercept: Tensor, guessing: Tensor | None = None) -> None:
        super().__init__(loadings, intercept, guessing)
        self._grid = torch.linspace(-ABILITY_LIMIT, ABILITY_LIMIT, NODES, dtype=loadings.dtype, device=self.device)
        logits = torch.addr(intercept[:, None], loadings[:, 0], self._grid)
        log_right, log_wrong = log_chances(logits, None if guessing is None else guessing[:, None])
        self._chance = log_right.exp()
        # Row 2j is a wrong answer to item j, and row 2j + 1 a right one.
        self._log_likelihood = torch.stack([log_wrong, log_right], dim=1).flatten(0, 1)

    def prior(self, students: int) -> GridBelief:
        return GridBelief((-self._grid.square() / 2).log_softmax(0).expand(students, -1), self._grid)

    def update(self, belief: GridBelief, items: Tensor, correct: Tensor, weights: Tensor) -> GridBelief:
        evidence = embedding_bag(
            2 * items + correct.long(),
            self._log_likelihood,
            per_sample_weights=weights.to(self._grid.dtype),
            mode="sum",
        )
        return GridBelief((belief.log_weights + evidence).log_softmax(1), self._grid)

    def predict(self, belief: GridBelief, items: Tensor) -> Tensor:
        items = items.expand(len(belief.weights), -1)
        if len(self._chance) <= _WHOLE_BANK_RATIO * items.shape[1]:
            return (belief.weights @ self._chance.T).gather(1, items)
        return (belief.weights[:, None] @ embedding(items, self._chance).mT)[:, 0]
