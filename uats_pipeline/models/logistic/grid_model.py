"""A one-dimensional logistic response model whose belief is the exact posterior on a grid."""

import math
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding, embedding_bag, threshold

from uats_pipeline.models.algebra.small_matrices import quadratic_form
from uats_pipeline.models.logistic.items import LogisticItems, log_chances
from uats_pipeline.models.marks.scheme import MarkScheme
from uats_pipeline.models.mirt.uncertain_answer import attenuation
from uats_pipeline.models.overall import NormalEstimate

NODES = 121
ABILITY_LIMIT = 6.0
# Up to this many bank items per wanted item, predicting the whole bank beats gathering rows.
_WHOLE_BANK_RATIO = 12
_LEAST_CHANCE = 1e-30


class GridBelief(NormalEstimate):
    """`log_weights` (S, nodes) is kept in logs, so any number of answers is safe from underflow. `grid` is a column."""

    def __init__(self, log_weights: Tensor, grid: Tensor) -> None:
        self.log_weights, self._grid = log_weights, grid
        # The floor keeps denormal numbers, which are slow, out of later products.
        self.weights = log_weights.clamp_min(-50.0).softmax(1)
        self.mean = self.weights.mm(grid)

    @property
    def ability(self) -> Tensor:
        return self.mean.squeeze(1)

    @property
    def standard_error(self) -> Tensor:
        return self.covariance.view(-1).sqrt()

    @cached_property
    def covariance(self) -> Tensor:
        variance = (self._grid.T - self.mean).square().mul(self.weights).sum(1)
        # A posterior narrower than the grid can sit on one node; it is still known only to that node's cell.
        return variance.clamp_min((2 * ABILITY_LIMIT / (NODES - 1)) ** 2 / 12).view(-1, 1, 1)


class GridModel(LogisticItems):
    def __init__(
        self, loadings: Tensor, intercept: Tensor, guessing: Tensor | None = None, marks: MarkScheme | None = None
    ) -> None:
        super().__init__(loadings, intercept, guessing, marks)
        grid = torch.linspace(-ABILITY_LIMIT, ABILITY_LIMIT, NODES, dtype=loadings.dtype, device=self.device)
        self._grid, self._log_prior = grid[:, None], (-grid.square() / 2).log_softmax(0)
        if marks:
            curves = self.mark_curves(self._grid, torch.arange(len(loadings), device=self.device)[None])
            self._chance, by_category = (
                curves.expected.T,
                curves.chances.clamp(min=_LEAST_CHANCE).log().permute(2, 0, 1),
            )
        else:
            logits = torch.addr(intercept[:, None], loadings[:, 0], grid)
            log_right, log_wrong = log_chances(logits, None if guessing is None else guessing[:, None])
            self._chance, by_category = log_right.exp(), torch.stack([log_wrong, log_right], dim=1)
        # One row for each item and category.
        self._categories, self._log_likelihood = by_category.shape[1], by_category.flatten(0, 1).contiguous()
        self._chance = self._chance.contiguous()

    def prior(self, students: int) -> GridBelief:
        return GridBelief(self._log_prior.expand(students, -1), self._grid)

    def update(self, belief: GridBelief, items: Tensor, credit: Tensor, weights: Tensor) -> GridBelief:
        rows, weights = self.category(items, credit).add(items, alpha=self._categories), weights.type_as(self._grid)
        if rows.shape[1] == 1:
            joint = torch.addcmul(belief.log_weights, weights, self._log_likelihood.index_select(0, rows.squeeze(1)))
        else:
            joint = belief.log_weights + embedding_bag(
                rows, self._log_likelihood, per_sample_weights=weights, mode="sum"
            )
        return GridBelief(joint.log_softmax(1), self._grid)

    def predict(self, belief: GridBelief, items: Tensor) -> Tensor:
        items = items.expand(len(belief.weights), -1)
        if len(self._chance) <= _WHOLE_BANK_RATIO * items.shape[1]:
            return (belief.weights @ self._chance.T).gather(1, items)
        return (belief.weights[:, None] @ embedding(items, self._chance).mT)[:, 0]

    def mark_chances(self, belief: GridBelief, items: Tensor) -> Tensor:
        table, items = self._mark_chance, items.expand(len(belief.weights), -1)
        if len(table) <= _WHOLE_BANK_RATIO * items.shape[1]:
            of_bank = (belief.weights @ table.flatten(0, 1).T).unflatten(1, table.shape[:2])
            return of_bank.gather(1, items[..., None].expand(-1, -1, self._categories))
        return (table[items].flatten(1, 2) @ belief.weights[..., None]).view(*items.shape, -1)

    @cached_property
    def _mark_chance(self) -> Tensor:
        """(items, categories, nodes). A category that an item lacks has no chance."""
        with torch.inference_mode(False):
            return threshold(self._log_likelihood.exp(), 2 * _LEAST_CHANCE, 0.0).unflatten(0, (-1, self._categories))

    def anticipate(self, belief: GridBelief, items: Tensor) -> tuple[Tensor, Tensor]:
        if self._marks is None:
            answer, loadings = self._uncertain_answer(belief, items)
            return answer.information, loadings
        logit, loadings = self._logit(belief.mean, items)
        variance = quadratic_form(loadings, belief.covariance)
        information = self._marks.information(logit, items, self._guessing_of(items), attenuation(variance))
        # What a mark tells beyond one right or wrong answer has the diminishing return of a normal observation.
        return information / (1 + variance * (math.pi / 8 + (information - 0.25).clamp(min=0))), loadings
