"""Items with ``P(right) = guessing + (1 - guessing) sigmoid(loadings . ability + intercept)``, or with steps."""

from typing import Self

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import embedding, logsigmoid

from uats_pipeline.models.algebra.small_matrices import along, lookup, quadratic_form
from uats_pipeline.models.interface import Posterior
from uats_pipeline.models.logistic.parameters import edited_weights
from uats_pipeline.models.marks.curves import StepCurve
from uats_pipeline.models.marks.scheme import MarkCurves, MarkScheme
from uats_pipeline.models.mirt.uncertain_answer import UncertainAnswer


class LogisticItems:
    """The parts of a response model that do not depend on how its belief is kept. `loadings` is (items, D)."""

    def __init__(
        self, loadings: Tensor, intercept: Tensor, guessing: Tensor | None = None, marks: MarkScheme | None = None
    ) -> None:
        self.device, self.has_partial_credit, self._marks = loadings.device, marks is not None, marks
        self._loadings, self._slope, self._intercept = loadings, loadings.T[:1], intercept[None]
        self._guessing = None if guessing is None else guessing[None]

    @classmethod
    def of_weights(cls, weights: dict[str, Tensor], curve: StepCurve) -> Self:
        marks = MarkScheme.of_weights(curve, weights)
        return cls(weights["loadings"], weights["intercept"], weights.get("guessing"), marks)

    def linearize(self, ability: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        if self._marks:
            return self.mark_curves(ability, items).linearized
        logit, loadings = self._logit(ability, items)
        if self._guessing is None:
            return logit, loadings
        log_right, log_wrong = log_chances(logit, lookup(self._guessing, items))
        return log_right - log_wrong, loadings * (logsigmoid(logit) - log_right).exp()[..., None]

    def mark_curves(self, ability: Tensor, items: Tensor) -> MarkCurves:
        if self._marks is None:
            return MarkCurves.right_or_wrong(*self.linearize(ability, items))
        logit, loadings = self._logit(ability, items)
        return self._marks.curves(self._marks.step_logits(logit, items), items, loadings, self._guessing_of(items))

    def mark_information(self, ability: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """The `information` and the `direction` of `mark_curves`, more cheaply, in a bank with partial credit."""
        assert self._marks is not None
        logit, loadings = self._logit(ability, items)
        return self._marks.information(logit, items, self._guessing_of(items)), loadings

    def category(self, items: Tensor, credit: Tensor) -> Tensor:
        return self._marks.categories.category(items, credit) if self._marks else credit.long()

    def _guessing_of(self, items: Tensor) -> Tensor | None:
        return None if self._guessing is None else lookup(self._guessing, items)

    def _uncertain_answer(self, belief: Posterior, items: Tensor) -> tuple[UncertainAnswer, Tensor]:
        logit, loadings = self._logit(belief.mean, items)
        return UncertainAnswer(logit, quadratic_form(loadings, belief.covariance), self._guessing_of(items)), loadings

    def _logit(self, ability: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        intercept = lookup(self._intercept, items)
        if ability.shape[1] == 1:
            slope = lookup(self._slope, items)
            return torch.addcmul(intercept, slope, ability), slope.unsqueeze(2)
        loadings = embedding(items, self._loadings)
        return along(loadings, ability) + intercept, loadings


def log_chances(logit: Tensor, guessing: Tensor | None) -> tuple[Tensor, Tensor]:
    """Of a right answer and of a wrong one."""
    if guessing is None:
        return logsigmoid(logit), logsigmoid(-logit)
    unguessed = (-guessing).log1p()
    return torch.logaddexp(guessing.log(), unguessed + logsigmoid(logit)), unguessed + logsigmoid(-logit)


class LogisticWeights:
    """The parts of a `ModelFamily` that all logistic items share."""

    item_weights = ("loadings", "intercept", "guessing", "offsets", "floors", "shares")
    curve: StepCurve

    def edited(self, weights: dict[str, Tensor], before: pd.DataFrame, after: pd.DataFrame) -> dict[str, Tensor]:
        return edited_weights(weights, before, after, self.curve)

    def rescaled(self, weights: dict[str, Tensor], scale: float, shift: Tensor) -> dict[str, Tensor]:
        """`shift` has an entry for each of the first few dimensions."""
        loadings = weights["loadings"].clone()
        intercept = weights["intercept"] + loadings[:, : len(shift)] @ shift
        loadings[:, 0] *= scale
        return weights | {"loadings": loadings, "intercept": intercept}
