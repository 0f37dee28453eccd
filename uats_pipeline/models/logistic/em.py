"""Marginal maximum likelihood for logistic items: EM (Bock and Aitkin) with parameter expansion.

With an estimated prior, each step of the 1PL and 2PL averages over the items' uncertainty (Gaussian variational
EM). Point estimates alone would make a bank of thinly answered items look flatter and more alike than it is.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from uats_pipeline.models.interface import Convergence, FitOptions
from uats_pipeline.models.logistic.item_prior import TYPICAL_MEAN, ItemPrior
from uats_pipeline.models.logistic.quadrature import Expectation, GridResponses, expectation
from uats_pipeline.models.logistic.standard_errors import parameter_covariance
from uats_pipeline.models.logistic.step_control import StepControl, largest_move
from uats_pipeline.models.marks.categories import Categories
from uats_pipeline.models.marks.curves import ADJACENT, StepCurve
from uats_pipeline.models.marks.steps import StepEstimates, Steps, starting_logits
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.mirt.uncertain_answer import flatten_to_mean_curve, given_guessing

_TOLERANCE = 1e-3
_LONGEST_STEP = 1.0
_LEAST_SHARE = 0.03


@dataclass(frozen=True)
class Estimates:
    """Each item's slope, intercept and any logit of guessing, (items, P), and their covariance, on the CPU.

    `posterior` is each student's, over the abilities in `grid`.
    """

    parameters: Tensor
    covariance: Tensor
    prior: ItemPrior
    convergence: Convergence
    posterior: Tensor
    grid: Tensor
    steps: StepEstimates | None


def estimate_items(
    responses: ResponseMatrix,
    options: FitOptions,
    curve: StepCurve = ADJACENT,
    *,
    shared_slope: bool = False,
    guessing: bool = False,
) -> Estimates:
    parameters = starting_values(responses, options.device)[:, : 3 if guessing else 2]
    steps = _starting_steps(responses, options, curve, parameters)
    log = GridResponses(responses, steps, options.device)
    grid = log.grid
    counts = torch.from_numpy(responses.item_outcomes.sum(1)).to(parameters)
    prior = ItemPrior.start(counts, parameters.shape[1], shared_slope=shared_slope, is_estimated=options.estimate_prior)
    uncertainty = parameters.new_zeros(len(parameters), 2, 2)
    # Answers that are nearly all alike bound an item from one side, which no normal distribution describes.
    rarer = torch.from_numpy(responses.item_outcomes.min(1)).to(counts)
    is_blurred = (rarer + 1 > _LEAST_SHARE * counts).view(-1, 1, 1)
    if steps:
        is_blurred[steps.rows] = False

    record = Convergence(options.tolerance or _TOLERANCE)
    control = StepControl(parameters, _LONGEST_STEP)
    while not record.is_over(options.max_iterations):
        step = expectation(log, parameters, uncertainty)
        # One student of average ability is added, so that an item that few have met is not placed by them alone.
        prior = prior.at_levels((step.attempts @ grid) / (counts + 1))
        target, covariance, prior = prior.newton_step(
            parameters, step.gradient, step.information, step.missing_information
        )
        if prior.is_estimated and not guessing:
            uncertainty = covariance * is_blurred
        standardize = _standardizing(step, parameters)
        move = target @ standardize - parameters
        of_steps = steps.follow(target - parameters) if steps else 0.0
        record.add(float(step.log_likelihood), max(largest_move(move, covariance), of_steps))
        parameters = parameters + control.limit(move)

    uncertainty = given_guessing(covariance, dimensions=1) * is_blurred
    covariance, step_estimates = parameter_covariance(log, step, parameters, prior)
    if prior.is_estimated and not shared_slope:
        flatten_to_mean_curve(parameters, uncertainty)
    return Estimates(parameters.cpu(), covariance.cpu(), prior, record, step.posterior, grid, step_estimates)


def rough_estimates(responses: ResponseMatrix, options: FitOptions, curve: StepCurve = ADJACENT) -> Estimates:
    """Of the 2PL, for a richer model to start from."""
    return estimate_items(responses, replace(options, estimate_prior=True, tolerance=0.02, max_iterations=30), curve)


def starting_values(responses: ResponseMatrix, device: torch.device) -> Tensor:
    """Slope, intercept and logit of guessing, (items, 3)."""
    wrong, right = torch.from_numpy(responses.item_outcomes).to(device).double().T
    parameters = right.new_tensor(TYPICAL_MEAN).repeat(len(right), 1)
    parameters[:, 1] = 1.2 * ((right + 1) / (wrong + 1)).log()
    return parameters


def _starting_steps(
    responses: ResponseMatrix, options: FitOptions, curve: StepCurve, parameters: Tensor
) -> Steps | None:
    """It also sets the starting `parameters` of the items that have partial credit."""
    if not (categories := Categories.of(responses)):
        return None
    intercept, offsets = starting_logits(curve, categories, responses)
    steps = Steps.free(curve, categories, offsets, options.estimate_prior, options.device)
    parameters[steps.rows, 1] = intercept.to(parameters)[steps.rows]
    if curve is ADJACENT:
        # Its slope is per step, and so is smaller in an item of many.
        parameters[:, 0] /= categories.steps.to(parameters).sqrt()
    return steps


def _standardizing(step: Expectation, parameters: Tensor) -> Tensor:
    """The change of item parameters that gives the posterior population mean 0 and variance 1 again."""
    change = torch.eye(parameters.shape[1]).to(parameters)
    change[0, 0], change[0, 1] = step.population_sd, step.population_mean
    return change
