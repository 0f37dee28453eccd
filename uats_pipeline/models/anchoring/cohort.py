"""What a new cohort's answers say of each item, and of the cohort itself, on a scale that is already fixed."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from uats_pipeline.models.logistic.quadrature import GridResponses, expectation
from uats_pipeline.models.marks.steps import StepEstimates, Steps
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.mirt.propagation import ItemTerms, Propagation, propagation_blocks
from uats_pipeline.models.mirt.sequential import StepColumns

# This many students of the scale's own population are counted in, so that a cohort of one has a spread.
_BORROWED_STUDENTS = 2
# Answers that are noise would take the spread to zero, ever more slowly.
_SD_LIMITS, _MEAN_LIMIT = (0.2, 5.0), 5.0


@dataclass(frozen=True)
class Weighing:
    """The log-likelihood's `gradient` (items, P) and `information`, and how far the cohort's mean or spread moved."""

    gradient: Tensor
    information: Tensor
    log_likelihood: float
    change: float


class Cohort:
    """Its overall ability is normal, with a `mean` and an `sd` that each weighing improves by one step of EM."""

    def __init__(self, responses: ResponseMatrix, steps: Steps | None, dimensions: int, device: torch.device) -> None:
        self.mean, self.sd, self.students = 0.0, 1.0, responses.shape[0]
        self.steps, self._dimensions, self._blocks = steps, dimensions, list[Propagation]()
        if dimensions == 1:
            self._log = GridResponses(responses, steps, device)
        else:
            self._columns = StepColumns(responses, steps, dimensions)
            self._blocks = propagation_blocks(self._columns.responses, dimensions, device)

    def weigh(self, parameters: Tensor) -> Weighing:
        """`parameters` (items, P) are loadings, intercept and any logit of guessing, on the fixed scale."""
        # On the cohort's own scale its students are standard normal, as both ways of weighing assume.
        to_own = self._to_own = torch.eye(parameters.shape[1]).to(parameters)
        to_own[0, 0], to_own[0, self._dimensions] = self.sd, self.mean
        weigh = self._by_propagation if self._blocks else self._on_grid
        gradient, information, log_likelihood, own_mean, own_sd = weigh(parameters @ to_own)

        share, before = self.students / (self.students + _BORROWED_STUDENTS), (self.mean, self.sd)
        self.mean = min(max(share * (self.mean + self.sd * own_mean), -_MEAN_LIMIT), _MEAN_LIMIT)
        self.sd = min(max((share * (self.sd * own_sd) ** 2 + 1 - share) ** 0.5, _SD_LIMITS[0]), _SD_LIMITS[1])
        for block in self._blocks:
            block.recentre(self._columns.of_items(parameters[:, 0]).float() * (self.mean - before[0]))
        change = max(abs(self.mean - before[0]), abs(self.sd - before[1]))
        return Weighing(gradient @ to_own.T, to_own @ information @ to_own.T, log_likelihood, change)

    def follow(self, move: Tensor) -> float:
        """As `Steps.follow`, after a weighing."""
        return self.steps.follow(move @ self._to_own) if self.steps else 0.0

    def step_estimates(self, covariance: Tensor) -> StepEstimates | None:
        if self.steps is None:
            return None
        own = self.steps.estimates(self._to_own.T @ covariance @ self._to_own)
        return replace(own, cross=own.cross @ self._to_own.inverse().cpu())

    def _on_grid(self, parameters: Tensor) -> tuple[Tensor, Tensor, float, float, float]:
        step = expectation(self._log, parameters, parameters.new_zeros(len(parameters), 2, 2))
        moments = float(step.population_mean), float(step.population_sd)
        return step.gradient, step.information, float(step.log_likelihood), *moments

    def _by_propagation(self, parameters: Tensor) -> tuple[Tensor, Tensor, float, float, float]:
        parameters, dimensions = self._columns.parameters(parameters.float()), self._dimensions
        items = ItemTerms(parameters, parameters.new_zeros(len(parameters), dimensions + 1, dimensions + 1))
        totals: list[Tensor] = []
        for block in self._blocks:
            block.update_students(items)
            evidence = block.weigh(items)
            parts = [block.progress(evidence), *block.item_derivatives(evidence, items)]
            block.update_students(items, same_uncertainty=True)
            ability, error = block.students.ability, block.students.standard_error
            parts.append(torch.stack([ability.sum(), (ability.square() + error.square()).sum()]))
            totals = list(map(Tensor.add_, totals, parts)) or parts
        progress, gradient, information, blur, sums = (total.double() for total in totals)
        gradient, information = self._columns.derivatives(gradient, information)
        information[:, :dimensions, :dimensions] += self._columns.totals(blur)
        mean, mean_square = (sums / self.students).tolist()
        return gradient, information, float(progress[0]), mean, (mean_square - mean**2) ** 0.5
