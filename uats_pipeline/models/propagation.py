"""Expectation propagation over a whole log, with Gaussian students and Gaussian items.

Each response is judged against its student and its item as they would be without it. That is the prediction
problem itself, so the fit does not mistake a thinly answered item's noise for structure. Shapes: D ability
dimensions; an item's P parameters are D loadings, an intercept and, with guessing, its logit.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from uats_pipeline.models.gaussian_model import GaussianBelief
from uats_pipeline.models.products import ResponseProducts
from uats_pipeline.models.small_matrices import diagonals, outer, times
from uats_pipeline.models.uncertain_answer import UncertainAnswer

_DAMPING = 0.7


@dataclass(frozen=True)
class Evidence:
    """What the responses say, each left out of its own student and item. All are per response.

    Attributes:
        score, curvature, information: As in `UncertainAnswer`.
        ability_mean, ability_variance: Of the ability's part of the logit.
        item_weight: The precision that the response adds to its item, along the logit.
        spread_weight: Times the student's covariance and the item's loadings, its addition to their gradient.
    """

    answer: UncertainAnswer
    score: Tensor
    curvature: Tensor
    information: Tensor
    ability_mean: Tensor
    ability_variance: Tensor
    item_weight: Tensor
    spread_weight: Tensor


class Propagation:
    """The students' side of the fit. Each response keeps a Gaussian factor on its student's logit."""

    def __init__(self, products: ResponseProducts, dimensions: int) -> None:
        self._products, self._dimensions = products, dimensions
        self.students = GaussianBelief.standard(products.students, dimensions, products.present)
        self._precision, self._shift, self._score, self._item_weight = products.present.new_zeros(
            4, *products.present.shape
        )

    def weigh(self, parameters: Tensor, uncertainty: Tensor) -> Evidence:
        """`uncertainty` (items, D + 1, D + 1) is the covariance of each item's loadings and intercept."""
        products, loadings = self._products, parameters[:, : self._dimensions]
        mean = products.dot(self.students.mean, loadings.contiguous())
        variance = products.dot(self.students.covariance.flatten(1), outer(loadings).flatten(1))
        widening = 1 / (1 - self._precision * variance).clamp(min=0.05)
        pulled = (self._shift - self._precision * mean) * widening
        mean, variance = mean - variance * pulled, variance * widening

        of_item = products.dot(self._second_moments(1.0).flatten(1), uncertainty.flatten(1))
        of_item = of_item / (1 - self._item_weight * of_item).clamp(min=0.3)
        logit, total_variance = mean + products.of_item(parameters[:, self._dimensions]), variance + of_item
        has_guessing = parameters.shape[1] > self._dimensions + 1
        guessing = products.of_item(parameters[:, -1].sigmoid()) if has_guessing else None
        # The response pulled its item by variance x score, and the score depends on that pull: one Newton step.
        answer = UncertainAnswer(logit - of_item * self._score, total_variance, guessing)
        feedback = answer.curvature(products.outcomes) * of_item
        score = (answer.score(products.outcomes) - feedback * self._score) / (1 - feedback).clamp(min=0.4)
        answer = UncertainAnswer(logit - of_item * score, total_variance, guessing)

        score, curvature = (products.present * term(products.outcomes) for term in (answer.score, answer.curvature))
        information = products.present * answer.information
        self._score, self._item_weight = score, information / (1 - information * of_item)
        spread_weight = (score.square() - curvature) * widening - score * pulled
        return Evidence(answer, score, curvature, information, mean, variance, self._item_weight, spread_weight)

    def item_derivatives(self, evidence: Evidence, parameters: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each item's gradient (items, P), its information, and a larger curvature that is safe to step by."""
        products, dimensions = self._products, self._dimensions
        line = pad(self.students.mean, (0, 1), value=1.0)
        gradient = products.transposed(evidence.score) @ line
        spread = products.transposed(evidence.spread_weight) @ self.students.covariance.flatten(1)
        gradient[:, :dimensions] += times(spread.unflatten(1, (dimensions, -1)), parameters[:, :dimensions])
        weights = products.transposed(evidence.item_weight)
        information, curvature = (
            (weights @ self._second_moments(share).flatten(1)).unflatten(1, (dimensions + 1, -1))
            for share in (0.0, 0.5)
        )
        answer = evidence.answer
        if answer.guessing is None:
            return gradient, information, curvature

        # A unit of guessing's logit changes the chance as much as this many units of the item's logit.
        lever = answer.guessing / (answer.knows * answer.scale).clamp(min=1e-6)
        cross = products.transposed(evidence.item_weight * lever) @ line
        border = torch.cat([cross, products.item_sums(evidence.item_weight * lever.square())[:, None]], dim=1)
        information, curvature = pad(information, (0, 1, 0, 1)), pad(curvature, (0, 1, 0, 1))
        for matrices in (information, curvature):
            matrices[:, -1], matrices[:, :, -1] = border, border
        return torch.cat([gradient, products.item_sums(evidence.score * lever)[:, None]], dim=1), information, curvature

    def absorb(self, evidence: Evidence) -> None:
        """Move each response's factor toward the one that matches its moments."""
        curvature = evidence.curvature.clamp(min=0)
        precision = curvature / (1 - curvature * evidence.ability_variance)
        shift = evidence.score + precision * (evidence.ability_mean + evidence.ability_variance * evidence.score)
        self._precision, self._shift = self._precision.lerp(precision, _DAMPING), self._shift.lerp(shift, _DAMPING)

    def update_students(self, evidence: Evidence, parameters: Tensor, uncertainty: Tensor) -> None:
        products, dimensions = self._products, self._dimensions
        loadings = parameters[:, :dimensions].contiguous()
        # Uncertain loadings hold a student back from explaining noise with an extreme ability.
        caution = (products.matrix(evidence.information) @ uncertainty.flatten(1)).unflatten(1, (dimensions + 1, -1))
        precision = (products.matrix(self._precision) @ outer(loadings).flatten(1)).unflatten(1, (dimensions, -1))
        diagonals(precision).add_(1)
        covariance = torch.linalg.inv_ex(precision + caution[:, :-1, :-1]).inverse
        mean = times(covariance, products.matrix(self._shift) @ loadings - caution[:, :-1, -1])
        self.students = GaussianBelief(mean, covariance)

    def standardize(self, parameters: Tensor) -> Tensor:
        """The matrix (P, P) that, applied to `parameters`, puts the population at standard normal."""
        dimensions = self._dimensions
        centre = self.students.mean.mean(0)
        spread = self.students.covariance.mean(0) + torch.cov(self.students.mean.T, correction=0)
        change = torch.eye(parameters.shape[1], device=parameters.device)
        change[:dimensions, :dimensions], change[:dimensions, dimensions] = torch.linalg.cholesky_ex(spread).L, centre
        self._shift = self._shift - self._precision * self._products.of_item(parameters[:, :dimensions] @ centre)
        return change

    def _second_moments(self, covariance_share: float) -> Tensor:
        """Of (ability, 1) for each student, (S, D + 1, D + 1)."""
        line = pad(self.students.mean, (0, 1), value=1.0)
        return outer(line) + covariance_share * pad(self.students.covariance, (0, 1, 0, 1))
