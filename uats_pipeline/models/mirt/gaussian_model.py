"""A multidimensional logistic response model whose belief is a Gaussian, updated by moment matching."""

from dataclasses import dataclass

import torch
from torch import Tensor

from uats_pipeline.models.algebra.small_matrices import outer, quadratic_form
from uats_pipeline.models.logistic.items import LogisticItems
from uats_pipeline.models.mirt.sequential import UncertainMark
from uats_pipeline.models.overall import NormalEstimate


@dataclass(frozen=True)
class GaussianBelief(NormalEstimate):
    """The first dimension is the overall ability."""

    mean: Tensor
    covariance: Tensor

    @classmethod
    def standard(cls, students: int, dimensions: int, like: Tensor) -> "GaussianBelief":
        identity = torch.eye(dimensions, dtype=like.dtype, device=like.device)
        return cls(like.new_zeros(students, dimensions), identity.expand(students, -1, -1))

    @property
    def ability(self) -> Tensor:
        return self.mean[:, 0]

    @property
    def standard_error(self) -> Tensor:
        return self.covariance[:, 0, 0].sqrt()


class GaussianModel(LogisticItems):
    def prior(self, students: int) -> GaussianBelief:
        return GaussianBelief.standard(students, self._loadings.shape[1], self._loadings)

    def update(self, belief: GaussianBelief, items: Tensor, credit: Tensor, weights: Tensor) -> GaussianBelief:
        # Moment matching depends on order, so answers that arrive together are taken in the bank's.
        items, order = items.sort()
        categories = self.category(items, credit.gather(1, order))
        columns = (values.unsqueeze(2).unbind(1) for values in (items, categories, weights.gather(1, order)))
        for item, category, weight in zip(*columns, strict=True):
            score, curvature, loadings = self._derivatives(belief, item, category)
            # Not a matrix product, whose rounding may depend on how many students there are.
            reach = (belief.covariance * loadings[:, :1]).sum(-1)
            belief = GaussianBelief(
                belief.mean + weight * score * reach,
                belief.covariance - (weight * curvature)[..., None] * outer(reach),
            )
        return belief

    def predict(self, belief: GaussianBelief, items: Tensor) -> Tensor:
        if self._marks is None:
            return self._uncertain_answer(belief, items)[0].chance
        return (self._uncertain_mark(belief, items)[0].chances * self._marks.shares(items)).sum(0)

    def mark_chances(self, belief: GaussianBelief, items: Tensor) -> Tensor:
        return self._uncertain_mark(belief, items)[0].chances.permute(1, 2, 0)

    def anticipate(self, belief: GaussianBelief, items: Tensor) -> tuple[Tensor, Tensor]:
        answer, loadings = self._uncertain_mark(belief, items) if self._marks else self._uncertain_answer(belief, items)
        return answer.information, loadings

    def _derivatives(self, belief: GaussianBelief, items: Tensor, category: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The answers' score and curvature, as in `UncertainAnswer`, and the items' loadings."""
        if self._marks is None:
            answer, loadings = self._uncertain_answer(belief, items)
            return answer.score(category), answer.curvature(category), loadings
        mark, loadings = self._uncertain_mark(belief, items)
        return mark.scores.gather(0, category[None])[0], mark.curvatures.gather(0, category[None])[0], loadings

    def _uncertain_mark(self, belief: GaussianBelief, items: Tensor) -> tuple[UncertainMark, Tensor]:
        logit, loadings = self._logit(belief.mean, items)
        logits = self._marks.step_logits(logit, items) if self._marks else logit[None]
        return UncertainMark(logits, quadratic_form(loadings, belief.covariance), self._guessing_of(items)), loadings
