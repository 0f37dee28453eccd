"""Sampling covariance of logistic item parameters, at a cost that follows the responses.

The full observed information has an entry for each pair of items. Each item's own block is computed by
Louis's identity. What links the items is mostly that they share one scale, whose origin and unit are
themselves estimated, so the uncertainty along those two directions is added to each block.
"""

from itertools import combinations_with_replacement

import torch
from torch import Tensor

from uats_pipeline.models.item_prior import ItemPrior
from uats_pipeline.models.products import ResponseProducts
from uats_pipeline.models.quadrature import Expectation, over_grid
from uats_pipeline.models.small_matrices import diagonals


def parameter_covariance(
    products: ResponseProducts, step: Expectation, parameters: Tensor, prior: ItemPrior, grid: Tensor
) -> Tensor:
    """The covariance of each item's parameters, (items, P, P)."""
    information = _observed_information(products, step)
    covariance = prior.posterior_covariance(information)
    # A change of unit multiplies each slope; a change of origin adds a multiple of it to each intercept.
    squares = parameters[:, :1].square()
    with_items_apart = (squares * (diagonals(information) + 1 / prior.variance)[:, :2]).sum(0)
    of_scale = 1 / _population_information(step.posterior, grid).clamp(min=1.0)
    diagonals(covariance)[:, :2] += squares * (of_scale - 1 / with_items_apart).clamp(min=0)
    return covariance


def _observed_information(products: ResponseProducts, step: Expectation) -> Tensor:
    """Complete-data information less the posterior variance of the score ``(y - P) basis``."""
    posterior, chance = step.posterior, step.chance
    right = products.correct_t @ posterior
    information = step.information - over_grid(right * (1 - 2 * chance) + step.attempts * chance.square(), step.basis)
    scores = [
        products.dot(posterior, basis.expand_as(chance).contiguous())
        .mul_(products.outcomes)
        .addcmul_(products.dot(posterior, chance * basis), products.present, value=-1)
        for basis in step.basis.unbind(-1)
    ]
    for row, column in combinations_with_replacement(range(len(scores)), 2):
        information[:, row, column] += products.item_sums(scores[row] * scores[column])
    # A handful of answers can curve the likelihood the wrong way; that is no information, not less than none.
    values, vectors = torch.linalg.eigh(information.cpu(), UPLO="U")
    return ((vectors * values.clamp(min=0)[:, None]) @ vectors.mT).to(chance.device)


def _population_information(posterior: Tensor, grid: Tensor) -> Tensor:
    """Observed information about the population's log standard deviation and its mean, (2,)."""
    first, second, fourth = (posterior @ torch.stack([grid, grid**2, grid**4], dim=1)).double().T
    return torch.stack([(2 * second - (fourth - second**2)).sum(), (1 - (second - first**2)).sum()])
