"""Marginal maximum likelihood for logistic items: EM (Bock and Aitkin) with parameter expansion.

With an estimated prior, each step averages over the items' uncertainty (Gaussian variational EM). Point
estimates alone would make a bank of thinly answered items look flatter and more alike than it is.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from uats_pipeline.models.interface import Convergence, FitOptions
from uats_pipeline.models.item_prior import ItemPrior
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.products import ResponseProducts
from uats_pipeline.models.quadrature import Expectation, attenuation, calibration_grid, expectation
from uats_pipeline.models.standard_errors import parameter_covariance

_LONGEST_STEP = 1.0


@dataclass(frozen=True)
class Estimates:
    """Each item's (slope, intercept), (items, 2), and their covariance, (items, 2, 2), on the CPU."""

    parameters: Tensor
    covariance: Tensor
    prior: ItemPrior
    convergence: Convergence


def estimate_items(responses: ResponseMatrix, options: FitOptions, *, shared_slope: bool) -> Estimates:
    products = ResponseProducts(responses, options.device)
    grid = calibration_grid(responses.counts, options.device)
    wrong, right = torch.from_numpy(responses.item_outcomes).to(options.device).double().T
    parameters = torch.stack([torch.ones_like(right), 1.2 * ((right + 1) / (wrong + 1)).log()], dim=1)
    prior = ItemPrior.start(shared_slope=shared_slope, is_estimated=options.estimate_prior, like=parameters)

    log_likelihoods: list[float] = []
    changes: list[float] = []
    uncertainty = parameters.new_zeros(len(parameters), 2, 2)
    while True:
        step = expectation(products, right, parameters, uncertainty, grid)
        improved, improved_prior = _maximize(parameters, prior, step)
        log_likelihoods.append(float(step.log_likelihood))
        changes.append(float((improved - parameters).abs().max()))
        if changes[-1] < options.tolerance or len(changes) == options.max_iterations:
            break
        parameters, prior = improved, improved_prior
        if prior.is_estimated:
            uncertainty = prior.posterior_covariance(step.information)

    covariance = parameter_covariance(products, step, parameters, prior, grid)
    convergence = Convergence(changes[-1] < options.tolerance, options.tolerance, log_likelihoods, changes)
    if not shared_slope:
        # The curve that predicts best is the mean curve, which is flatter than the curve of the mean parameters.
        improved = improved * attenuation(uncertainty[:, 0, 0] + uncertainty[:, 1, 1])[:, None]
    return Estimates(improved.cpu(), covariance.cpu(), improved_prior, convergence)


def _maximize(parameters: Tensor, prior: ItemPrior, step: Expectation) -> tuple[Tensor, ItemPrior]:
    """One Newton step for every item, then a change of scale that makes the population standard again."""
    target, prior = prior.newton_step(parameters, step.gradient, step.information, step.missing_information)
    move = (target - parameters).clamp(-_LONGEST_STEP, _LONGEST_STEP)
    standardize = torch.eye(2).to(parameters)
    standardize[0, 0], standardize[0, 1] = step.population_sd, step.population_mean
    return (parameters + move) @ standardize, replace(prior, mean=prior.mean @ standardize)
