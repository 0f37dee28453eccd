"""The E-step: each student's posterior on an evenly spaced ability grid, and what items learn from it."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, threshold

from uats_pipeline.models.algebra.products import ResponseProducts
from uats_pipeline.models.algebra.small_matrices import outer
from uats_pipeline.models.logistic.items import log_chances
from uats_pipeline.models.marks.on_grid import MarkedResponses
from uats_pipeline.models.marks.steps import Steps
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.mirt.uncertain_answer import attenuation

_ABILITY_LIMIT = 5.0
_INFORMATION_PER_ITEM = 0.3
# Weights below this are zeroed, because arithmetic on denormal numbers is slow.
_LEAST_LOG_WEIGHT = -30.0


def calibration_grid(responses_per_student: np.ndarray, device: torch.device) -> Tensor:
    """Nodes a little further apart than a long test's standard error, which makes the sum all but exact."""
    long_test = float(np.quantile(responses_per_student, 0.9))
    spacing = min(max(1.6 / math.sqrt(1 + _INFORMATION_PER_ITEM * long_test), 0.05), 0.25)
    return torch.linspace(-_ABILITY_LIMIT, _ABILITY_LIMIT, 2 * math.ceil(_ABILITY_LIMIT / spacing) + 1).to(device)


class GridResponses:
    """A log on a device: `products` has the answers that are right or wrong, and `marked` any others."""

    def __init__(self, responses: ResponseMatrix, steps: Steps | None, device: torch.device) -> None:
        self.marked = MarkedResponses(responses, steps) if steps else None
        self.products = ResponseProducts(self.marked.others if self.marked else responses, device)
        answers = responses.counts
        if steps:
            answers = responses.count_per_student(steps.categories.steps.numpy()[responses.item])
        self.grid = calibration_grid(answers, device)


@dataclass(frozen=True)
class Expectation:
    """One E-step. An item has P parameters: slope, intercept and, in the 3PL, the logit of guessing.

    Attributes:
        posterior: (students, nodes), each row adding up to 1.
        chance: Of a right answer, (items, nodes).
        basis: The derivative of that chance's logit in each parameter, (items or 1, nodes, P).
        attempts: The expected number of students who met each item at each node, (items, nodes).
        gradient: Of the marginal log-likelihood, (items, P).
        information: What it would be if abilities were known, (items, P, P).
        missing_information: Roughly how much of that is lost because they are not.
    """

    posterior: Tensor
    chance: Tensor
    basis: Tensor
    attempts: Tensor
    gradient: Tensor
    information: Tensor
    missing_information: Tensor
    population_mean: Tensor
    population_sd: Tensor
    log_likelihood: Tensor


def expectation(log: GridResponses, parameters: Tensor, covariance: Tensor) -> Expectation:
    """Averaged over each item's slope and intercept, which are normal with `covariance` (items, 2, 2).

    With guessing or partial credit, that covariance must be zero.
    """
    products, marked, grid = log.products, log.marked, log.grid
    of_marks = marked.log_likelihoods(parameters, grid) if marked else None
    slope, intercept, *guessing_logit = parameters.float().T.contiguous()
    line = torch.stack([grid, torch.ones_like(grid)], dim=1)
    flattening = attenuation(covariance.float().flatten(1) @ outer(line).flatten(1).T)
    logits = torch.addr(intercept[:, None], slope, grid).mul_(flattening)

    if guessing_logit:
        guessing = guessing_logit[0].sigmoid()[:, None]
        log_right, log_wrong = log_chances(logits, guessing)
        joint = products.observed @ log_wrong + products.correct @ (log_right - log_wrong)
        posterior, log_likelihood = _normalize(joint, of_marks, grid)
        chance = log_right.exp_()
        earned = logits.sigmoid_() / chance
        basis = torch.stack([earned * grid, earned, guessing / chance], dim=-1)
        scored = ((products.correct_t @ posterior)[:, None] @ basis)[:, 0]
    else:
        # log P = log(1 - P) + logit, so right answers enter through one weighted score per student.
        joint = (products.observed @ logsigmoid(-logits).div_(flattening)).addr_(products.correct @ slope, grid)
        posterior, log_likelihood = _normalize(joint, of_marks, grid)
        chance, basis = logits.sigmoid_(), line[None]
        scored = torch.stack([products.correct_t @ (posterior @ grid), products.right_answers], dim=1)
        log_likelihood += products.right_answers.double() @ parameters[:, 1]

    attempts = products.observed_t @ posterior
    answer_variance = (1 - chance).mul_(chance).mul_(flattening)
    weight = attempts * answer_variance
    information = over_grid(weight, basis)

    mean, mean_square = (posterior @ torch.stack([grid, grid.square()], dim=1)).T
    # To first order: the students' variance in ability, times the squared derivative of the item's score in it.
    ability_variance = products.observed_t @ (mean_square - mean.square()) / attempts.sum(1).clamp(min=1e-9)
    missing = over_grid(weight.mul_(answer_variance).mul_((slope[:, None] * basis[..., 1]).square_()), basis)
    gradient = scored.double() - ((attempts * chance)[:, None] @ basis.squeeze(0))[:, 0].double()
    if marked:
        rows = marked.steps.rows
        attempts[rows], *derivatives = marked.derivatives(posterior)
        gradient[rows], information[rows] = marked.steps.profile(*derivatives)
        ability_variance[rows] = marked.totals(mean_square - mean.square()).sum(0) / attempts[rows].sum(1).clamp(1e-9)
        per_answer = information[rows, 1, 1] / attempts[rows].sum(1).clamp(min=1e-9)
        missing[rows] = information[rows] * (per_answer * slope[rows].square())[:, None, None]
    missing[:, 0, 0] += information[:, 1, 1]

    population_mean = mean.mean(dtype=torch.float64)
    return Expectation(
        posterior=posterior,
        chance=chance,
        basis=basis,
        attempts=attempts,
        gradient=gradient,
        information=information,
        missing_information=missing * ability_variance[:, None, None],
        population_mean=population_mean,
        population_sd=(mean_square.mean(dtype=torch.float64) - population_mean**2).sqrt(),
        log_likelihood=log_likelihood,
    )


def over_grid(weights: Tensor, basis: Tensor) -> Tensor:
    """For each item, the sum over nodes of its weight times the outer product of `basis`: (items, P, P)."""
    if len(basis) == 1:
        return (weights @ outer(basis[0]).flatten(1)).double().unflatten(1, (basis.shape[2], -1))
    return ((basis * weights[..., None]).mT @ basis).double()


def _normalize(log_likelihoods: Tensor, of_marks: Tensor | None, grid: Tensor) -> tuple[Tensor, Tensor]:
    """The posteriors under a standard normal population, made in place, and the log of the total evidence."""
    joint = log_likelihoods.add_((-grid.square() / 2).log_softmax(0))
    if of_marks is not None:
        joint += of_marks
    peak = joint.amax(1, keepdim=True)
    posterior = joint.sub_(peak).clamp_(min=_LEAST_LOG_WEIGHT - 1).exp_()
    threshold(posterior, math.exp(_LEAST_LOG_WEIGHT), 0.0, inplace=True)
    evidence = posterior.sum(1, keepdim=True)
    return posterior.div_(evidence), (peak + evidence.log()).sum(dtype=torch.float64)
