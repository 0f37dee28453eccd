"""Marginal maximum likelihood for logistic items: EM (Bock and Aitkin) with parameter expansion.

With an estimated prior, each step of the 1PL and 2PL averages over the items' uncertainty (Gaussian variational
EM). Point estimates alone would make a bank of thinly answered items look flatter and more alike than it is.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from uats_pipeline.models.interface import Convergence, FitOptions
from uats_pipeline.models.item_prior import TYPICAL_MEAN, ItemPrior
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.products import ResponseProducts
from uats_pipeline.models.quadrature import Expectation, calibration_grid, expectation
from uats_pipeline.models.standard_errors import parameter_covariance
from uats_pipeline.models.step_control import StepControl
from uats_pipeline.models.uncertain_answer import flatten_to_mean_curve

_TOLERANCE = 1e-3
_LONGEST_STEP = 1.0


@dataclass(frozen=True)
class Estimates:
    """Each item's slope, intercept and any logit of guessing, (items, P), and their covariance, on the CPU."""

    parameters: Tensor
    covariance: Tensor
    prior: ItemPrior
    convergence: Convergence


def estimate_items(
    responses: ResponseMatrix, options: FitOptions, *, shared_slope: bool = False, guessing: bool = False
) -> Estimates:
    products = ResponseProducts(responses, options.device)
    grid = calibration_grid(responses.counts, options.device)
    parameters = starting_values(responses, options.device)[:, : 3 if guessing else 2]
    prior = ItemPrior.start(parameters, shared_slope=shared_slope, is_estimated=options.estimate_prior)
    uncertainty = parameters.new_zeros(len(parameters), 2, 2)

    record = Convergence(options.tolerance or _TOLERANCE)
    steps = StepControl(parameters, _LONGEST_STEP)
    while not record.is_over(options.max_iterations):
        step = expectation(products, parameters, uncertainty, grid)
        target, covariance, prior = prior.newton_step(
            parameters, step.gradient, step.information, step.missing_information
        )
        if prior.is_estimated and not guessing:
            uncertainty = covariance
        standardize = _standardizing(step, parameters)
        move = target @ standardize - parameters
        record.add(float(step.log_likelihood), float(move.abs().max()))
        parameters, prior = parameters + steps.limit(move), replace(prior, mean=prior.mean @ standardize)

    covariance = parameter_covariance(products, step, parameters, prior, grid)
    if not shared_slope:
        flatten_to_mean_curve(parameters, uncertainty)
    return Estimates(parameters.cpu(), covariance.cpu(), prior, record)


def starting_values(responses: ResponseMatrix, device: torch.device) -> Tensor:
    """Slope, intercept and logit of guessing, (items, 3)."""
    wrong, right = torch.from_numpy(responses.item_outcomes).to(device).double().T
    parameters = right.new_tensor(TYPICAL_MEAN).repeat(len(right), 1)
    parameters[:, 1] = 1.2 * ((right + 1) / (wrong + 1)).log()
    return parameters


def _standardizing(step: Expectation, parameters: Tensor) -> Tensor:
    """The change of item parameters that gives the posterior population mean 0 and variance 1 again."""
    change = torch.eye(parameters.shape[1]).to(parameters)
    change[0, 0], change[0, 1] = step.population_sd, step.population_mean
    return change
