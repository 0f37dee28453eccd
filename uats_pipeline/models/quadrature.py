"""The E-step: each student's posterior on an evenly spaced ability grid, and what items learn from it."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, threshold

from uats_pipeline.models.item_prior import symmetric
from uats_pipeline.models.products import ResponseProducts

_ABILITY_LIMIT = 5.5
_INFORMATION_PER_ITEM = 0.3
# Weights below this are zeroed, because arithmetic on denormal numbers is slow.
_LEAST_LOG_WEIGHT = -30.0


def calibration_grid(responses_per_student: np.ndarray, device: torch.device) -> Tensor:
    """Nodes about as far apart as a long test's posterior is wide, which makes the sum all but exact."""
    long_test = float(np.quantile(responses_per_student, 0.9))
    spacing = min(max(1.2 / math.sqrt(1 + _INFORMATION_PER_ITEM * long_test), 0.05), 0.25)
    return torch.linspace(-_ABILITY_LIMIT, _ABILITY_LIMIT, 2 * math.ceil(_ABILITY_LIMIT / spacing) + 1).to(device)


@dataclass(frozen=True)
class Expectation:
    """Attributes:
    posterior: (students, nodes), each row adding up to 1.
    chance: Of a right answer, (items, nodes).
    attempts: The expected number of students who met each item at each node, (items, nodes).
    gradient: Of the marginal log-likelihood in (slope, intercept), (items, 2).
    information: What it would be if abilities were known, (items, 2, 2).
    missing_information: Roughly how much of that is lost because they are not.
    """

    posterior: Tensor
    chance: Tensor
    attempts: Tensor
    gradient: Tensor
    information: Tensor
    missing_information: Tensor
    population_mean: Tensor
    population_sd: Tensor
    log_likelihood: Tensor


def expectation(
    products: ResponseProducts, right_answers: Tensor, parameters: Tensor, covariance: Tensor, grid: Tensor
) -> Expectation:
    """One E-step, averaged over each item's normal `parameters` (items, 2) and `covariance` (items, 2, 2).

    `right_answers` counts each item's correct responses.
    """
    slope, intercept = parameters.float().T.contiguous()
    powers = grid_powers(grid)
    terms = torch.stack([covariance[:, 0, 0], 2 * covariance[:, 0, 1], covariance[:, 1, 1]], dim=1)
    flattening = attenuation(terms.float() @ powers.T)
    logits = torch.addr(intercept[:, None], slope, grid).mul_(flattening)

    # log P = log(1 - P) + logit, so right answers enter through one weighted score per student.
    joint = products.observed @ logsigmoid(-logits).div_(flattening)
    joint.addr_(products.correct @ slope, grid).add_((-grid.square() / 2).log_softmax(0))
    peak = joint.amax(1, keepdim=True)
    posterior = joint.sub_(peak).clamp_(min=_LEAST_LOG_WEIGHT - 1).exp_()
    threshold(posterior, math.exp(_LEAST_LOG_WEIGHT), 0.0, inplace=True)
    evidence = posterior.sum(1, keepdim=True)
    posterior.div_(evidence)

    chance = logits.sigmoid_()
    attempts = products.observed_t @ posterior
    expected_right = attempts * chance
    answer_variance = (1 - chance).mul_(chance).mul_(flattening)
    weight = attempts * answer_variance
    information = over_grid(weight, grid)

    second, first = (posterior @ powers[:, :2]).T
    # To first order: the students' variance in ability, times the squared derivative of the item's score.
    ability_variance = products.observed_t @ (second - first.square()) / attempts.sum(1).clamp(min=1e-9)
    missing = over_grid(weight.mul_(answer_variance), grid) * parameters[:, 0, None, None].square()
    missing[:, 0, 0] += information[:, 1, 1]

    scored = torch.stack([(products.correct_t @ first.contiguous()).double(), right_answers], dim=1)
    mean, mean_square = first.mean(dtype=torch.float64), second.mean(dtype=torch.float64)
    return Expectation(
        posterior=posterior,
        chance=chance,
        attempts=attempts,
        gradient=scored - (expected_right @ powers[:, 1:]).double(),
        information=information,
        missing_information=missing * ability_variance[:, None, None],
        population_mean=mean,
        population_sd=(mean_square - mean**2).sqrt(),
        log_likelihood=(peak + evidence.log()).sum(dtype=torch.float64) + right_answers @ parameters[:, 1],
    )


def attenuation(variance: Tensor) -> Tensor:
    """The k for which the mean of sigmoid(x), over a normal x, is close to sigmoid(k * mean of x) (MacKay, 1992)."""
    return (variance * (math.pi / 8)).add_(1).rsqrt_()


def grid_powers(grid: Tensor) -> Tensor:
    """The columns theta^2, theta and 1."""
    return torch.stack([grid.square(), grid, torch.ones_like(grid)], dim=1)


def over_grid(weights: Tensor, grid: Tensor) -> Tensor:
    """The sum over nodes of ``weights (theta, 1) (theta, 1)'`` for each item, (items, 2, 2)."""
    return symmetric(*(weights @ grid_powers(grid)).double().T)
