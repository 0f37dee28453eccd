"""Sampling covariance of logistic item parameters, at a cost that follows the responses.

The full observed information has an entry for each pair of items. Each item's own block is computed by
Louis's identity. What links the items is mostly that they share one scale, whose origin and unit are
themselves estimated, so the uncertainty along those two directions is added to each block.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from uats_pipeline.models.algebra.small_matrices import diagonals
from uats_pipeline.models.logistic.item_prior import ItemPrior
from uats_pipeline.models.logistic.quadrature import Expectation, GridResponses
from uats_pipeline.models.marks.steps import StepEstimates

# Scores are smooth in ability, so this many curves span them all, and no sum needs a term for each response.
_CURVES = 8


def parameter_covariance(
    log: GridResponses, step: Expectation, parameters: Tensor, prior: ItemPrior
) -> tuple[Tensor, StepEstimates | None]:
    """The covariance of each item's parameters, (items, P, P), and any steps with theirs."""
    products, marked, posterior, chance = log.products, log.marked, step.posterior, step.chance[..., None]

    def by_outcome(by_student: Tensor) -> Tensor:
        of_right = products.correct_t @ by_student
        return torch.stack([of_right, products.observed_t @ by_student - of_right])

    scores = torch.stack([(1 - chance) * step.basis, -chance * step.basis])
    information = _observed_information(step.information, posterior, scores, by_outcome)
    if marked:
        _, gradient, complete = marked.derivatives(posterior)
        scores = marked.basis * (marked.chances > 0)[..., None]
        observed = _observed_information(complete, posterior, scores, marked.totals)
        information[marked.steps.rows] = marked.steps.profile(gradient, observed)[1]
    covariance = prior.posterior_covariance(information)
    steps = marked.steps.estimates(covariance) if marked else None

    # A change of unit multiplies each slope; a change of origin adds a multiple of it to each intercept.
    squares = parameters[:, :1].square()
    with_items_apart = (squares * (diagonals(information) + 1 / prior.variance)[:, :2]).sum(0)
    of_scale = 1 / _population_information(posterior, log.grid).clamp(min=1.0)
    diagonals(covariance)[:, :2] += squares * (of_scale - 1 / with_items_apart).clamp(min=0)
    return covariance, steps


def _observed_information(
    complete: Tensor, posterior: Tensor, scores: Tensor, by_outcome: Callable[[Tensor], Tensor]
) -> Tensor:
    """The `complete`-data information, less each student's posterior variance of their answer's score.

    `scores` is (outcomes, items, nodes, P), and `by_outcome` adds up the students who had each outcome of each item.
    """
    # The curves that best span the scores, where the students are.
    emphasis = (posterior.mean(0) + 1e-6).sqrt()
    weighted = (scores.mT * emphasis).flatten(0, 2)
    axes = torch.linalg.eigh((weighted.T @ weighted).double().cpu()).eigenvectors[:, -_CURVES:].to(weighted)
    curves, coefficients = axes / emphasis[:, None], (weighted @ axes).unflatten(0, scores.mT.shape[:3])

    first, second = torch.triu_indices(_CURVES, _CURVES, device=curves.device)
    means = posterior @ curves
    by_student = posterior @ (curves[:, first] * curves[:, second]) - means[:, first] * means[:, second]
    spread = curves.new_zeros(*scores.shape[:2], _CURVES, _CURVES)
    spread[..., first, second] = spread[..., second, first] = by_outcome(by_student)
    missing = (coefficients @ spread @ coefficients.mT).sum(0)

    # A handful of answers can curve the likelihood the wrong way; that is no information, not less than none.
    values, vectors = torch.linalg.eigh((complete - missing).cpu())
    return ((vectors * values.clamp(min=0)[:, None]) @ vectors.mT).to(complete)


def _population_information(posterior: Tensor, grid: Tensor) -> Tensor:
    """Observed information about the population's log standard deviation and its mean, (2,)."""
    first, second, fourth = (posterior @ torch.stack([grid, grid**2, grid**4], dim=1)).double().T
    return torch.stack([(2 * second - (fourth - second**2)).sum(), (1 - (second - first**2)).sum()])
