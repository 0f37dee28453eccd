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
    """

    posterior: Tensor
    chance: Tensor
    attempts: Tensor
    gradient: Tensor
    information: Tensor
    population_mean: Tensor
    population_sd: Tensor
    log_likelihood: Tensor


def expectation(products: ResponseProducts, right_answers: Tensor, parameters: Tensor, grid: Tensor) -> Expectation:
    """One E-step at `parameters` (items, 2). `right_answers` counts each item's correct responses."""
    slope, intercept = parameters.float().T.contiguous()
    logits = torch.addr(intercept[:, None], slope, grid)

    # log P = log(1 - P) + logit, so right answers enter through one weighted score per student.
    joint = products.observed @ logsigmoid(-logits)
    joint.addr_(products.correct @ slope, grid).add_((-grid.square() / 2).log_softmax(0))
    peak = joint.amax(1, keepdim=True)
    posterior = joint.sub_(peak).clamp_(min=_LEAST_LOG_WEIGHT - 1).exp_()
    threshold(posterior, math.exp(_LEAST_LOG_WEIGHT), 0.0, inplace=True)
    evidence = posterior.sum(1, keepdim=True)
    posterior.div_(evidence)

    chance = logits.sigmoid_()
    attempts = products.observed_t @ posterior
    expected_right = attempts * chance
    powers = grid_powers(grid)
    scored = torch.stack([(products.correct_t @ (posterior @ grid)).double(), right_answers], dim=1)
    second, first, total = (posterior.sum(0) @ powers).double()
    return Expectation(
        posterior=posterior,
        chance=chance,
        attempts=attempts,
        gradient=scored - (expected_right @ powers[:, 1:]).double(),
        information=over_grid(expected_right.mul_(1 - chance), grid),
        population_mean=first / total,
        population_sd=(second / total - (first / total) ** 2).sqrt(),
        log_likelihood=(peak + evidence.log()).sum(dtype=torch.float64) + right_answers @ parameters[:, 1],
    )


def grid_powers(grid: Tensor) -> Tensor:
    """The columns theta^2, theta and 1."""
    return torch.stack([grid.square(), grid, torch.ones_like(grid)], dim=1)


def over_grid(weights: Tensor, grid: Tensor) -> Tensor:
    """The sum over nodes of ``weights (theta, 1) (theta, 1)'`` for each item, (items, 2, 2)."""
    return symmetric(*(weights @ grid_powers(grid)).double().T)
