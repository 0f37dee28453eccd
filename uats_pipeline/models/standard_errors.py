"""Sampling covariance of logistic item parameters, at a cost that follows the responses.

The full observed information has an entry for each pair of items. Its 2 x 2 diagonal blocks are computed
exactly, by Louis's identity. What links the items is mostly that they share one scale, whose origin and unit
are themselves estimated, so the uncertainty along those two directions is added to each block.
"""

import torch
from torch import Tensor

from uats_pipeline.models.item_prior import ItemPrior, symmetric
from uats_pipeline.models.products import ResponseProducts
from uats_pipeline.models.quadrature import Expectation, over_grid


def parameter_covariance(
    products: ResponseProducts, step: Expectation, parameters: Tensor, prior: ItemPrior, grid: Tensor
) -> Tensor:
    """The covariance of each item's (slope, intercept), (items, 2, 2)."""
    information = _observed_information(products, step, grid)
    slope = parameters[:, 0]
    # A change of unit multiplies each slope; a change of origin adds a multiple of it to each intercept.
    squares = slope.square()[:, None, None]
    with_items_apart = (squares * information).sum(0).diagonal() + squares.sum() / prior.variance
    of_scale = 1 / _population_information(step.posterior, grid).clamp(min=1.0)
    return prior.posterior_covariance(information) + squares * (of_scale - 1 / with_items_apart).clamp(min=0).diag()


def _observed_information(products: ResponseProducts, step: Expectation, grid: Tensor) -> Tensor:
    """Complete-data information less the posterior variance of the score ``(y - P) (theta, 1)``."""
    posterior, chance = step.posterior, step.chance
    right = products.correct_t @ posterior
    second_moment = over_grid(right * (1 - 2 * chance) + step.attempts * chance.square(), grid)
    slope_score = products.residuals(posterior @ grid, posterior, chance * grid)
    intercept_score = products.residuals(torch.ones_like(posterior[:, 0]), posterior, chance)
    cross = products.item_sums(slope_score * intercept_score)
    squared_mean = symmetric(
        products.item_sums(slope_score.square_()), cross, products.item_sums(intercept_score.square_())
    )
    # A handful of answers can curve the likelihood the wrong way; that is no information, not less than none.
    values, vectors = torch.linalg.eigh((step.information - second_moment + squared_mean).cpu())
    return ((vectors * values.clamp(min=0)[:, None]) @ vectors.mT).to(grid.device)


def _population_information(posterior: Tensor, grid: Tensor) -> Tensor:
    """Observed information about the population's log standard deviation and its mean, (2,)."""
    first, second, fourth = (posterior @ torch.stack([grid, grid**2, grid**4], dim=1)).double().T
    return torch.stack([(2 * second - (fourth - second**2)).sum(), (1 - (second - first**2)).sum()])
