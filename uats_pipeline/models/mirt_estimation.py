"""The iteration that fits `mirt`: weigh the responses, move the items, move the students, rescale."""

import math
from dataclasses import replace

import torch
from scipy import sparse
from torch import Tensor

from uats_pipeline.models.em import estimate_items
from uats_pipeline.models.interface import Convergence, FitOptions
from uats_pipeline.models.item_prior import FLAT_VARIANCE, TYPICAL_MEAN, TYPICAL_VARIANCE
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.products import ResponseProducts
from uats_pipeline.models.propagation import Evidence, Propagation
from uats_pipeline.models.residuals import residual_directions
from uats_pipeline.models.skill_prior import SkillPrior
from uats_pipeline.models.skills import skill_matrix
from uats_pipeline.models.small_matrices import outer
from uats_pipeline.models.step_control import StepControl

# On the root mean square change in the responses' predicted chances. Loadings can turn without changing those.
_TOLERANCE = 2e-3
# Most of the work is per response, so dense storage pays only when little of it is padding.
_DENSE_ABOVE = 0.6
_WARM_UP_STEPS = 4
_VARIANCE_STEPS = range(4, 24)
# Few students, many dimensions and a tight prior can make each rescaling inflate the loadings further.
_RUNAWAY_LOADING = 500.0
_LONGEST_STEP = 0.5
_DAMPING = 0.8
_STARTING_LOADING = 0.1
# Items with fewer answers say too little about the later loadings to estimate their spread, and inflate it.
_WELL_ANSWERED = 100


class MirtEstimation:
    """Attributes:
    parameters: Loadings, intercept and any logit of guessing, (items, P), with their `covariance`.
    uncertainty: The covariance that blurs each item's curve, (items, D + 1, D + 1).
    """

    def __init__(
        self, responses: ResponseMatrix, options: FitOptions, dimensions: int, guessing: bool, residual_sd: float | None
    ) -> None:
        self._options, self._dimensions, self._guessing = options, dimensions, guessing
        self._products = ResponseProducts(responses, options.device, _DENSE_ABOVE)
        self._students = Propagation(self._products, dimensions)

        start = estimate_items(responses, replace(options, estimate_prior=True, tolerance=0.02, max_iterations=30))
        self.parameters = self._per_parameter(0.0, 0.0, 0.0, TYPICAL_MEAN[2]).repeat(responses.shape[1], 1)
        self.parameters[:, [0, dimensions]] = start.parameters.to(self.parameters)
        self.uncertainty = self.parameters.new_zeros(responses.shape[1], dimensions + 1, dimensions + 1)

        slope, intercept, guess = TYPICAL_VARIANCE if options.estimate_prior else FLAT_VARIANCE
        later = (residual_sd or _STARTING_LOADING) ** 2 if options.estimate_prior else slope
        skills = responses.item_table["skills"]
        self._prior = SkillPrior(
            skill_matrix(skills) if options.estimate_prior else sparse.csr_array((len(skills), 0)),
            mean=self.parameters.mean(0),
            mean_variance=self._per_parameter(1.0, 1.0, 4.0, 1.0),
            residual_variance=self._per_parameter(slope, later, intercept, guess),
            skill_variance=self._per_parameter(0.2, 0.2, 0.5, 0.3).square(),
        )
        is_well_answered = torch.from_numpy(responses.item_outcomes.sum(1) >= _WELL_ANSWERED).to(self.parameters)
        self._counted = torch.ones_like(self.parameters)
        self._counted[:, 1:dimensions] = is_well_answered[:, None] * (residual_sd is None)
        self._counted[:, dimensions + 1 :] = 0
        self._steps = StepControl(self.parameters, _LONGEST_STEP)

    def run(self) -> Convergence:
        products, students = self._products, self._students
        for _ in range(_WARM_UP_STEPS):
            evidence = students.weigh(self.parameters, self.uncertainty)
            students.absorb(evidence)
            students.update_students(evidence, self.parameters, self.uncertainty)
        self.parameters[:, 1 : self._dimensions] = self._starting_loadings(evidence)
        students.update_students(evidence, self.parameters, self.uncertainty)

        record = Convergence(self._options.tolerance or _TOLERANCE)
        chance = torch.zeros_like(products.present)
        while not record.is_over(self._options.max_iterations, at_least=_VARIANCE_STEPS.stop):
            evidence = students.weigh(self.parameters, self.uncertainty)
            self._improve(evidence, record.iterations)
            if not self.parameters[:, : self._dimensions].abs().max() < _RUNAWAY_LOADING:
                record.add(-math.inf, math.inf)
                break
            chance, before = evidence.answer.chance * products.present, chance
            of_outcome = (1 - products.outcomes - chance).abs().clamp(min=1e-9)
            change = (chance - before).norm() / math.sqrt(products.count)
            record.add(float(of_outcome.log().sum(dtype=torch.float64)), float(change))
        return record

    def describe_prior(self) -> dict[str, float]:
        residual, skill = self._prior.residual_variance.sqrt().tolist(), self._prior.skill_variance.sqrt().tolist()
        names = [f"loading_{number}" for number in range(1, self._dimensions + 1)] + ["intercept", "guessing_logit"]
        return {
            f"{name}_{part}_sd": sd
            for part, sds in (("residual", residual), ("skill", skill))
            for name, sd in zip(names, sds, strict=False)
        }

    def _improve(self, evidence: Evidence, iteration: int) -> None:
        students, prior, before = self._students, self._prior, self.parameters
        gradient, information, curvature = students.item_derivatives(evidence, before)
        self.covariance = prior.posterior_covariance(information)
        move = _DAMPING * self._steps.limit(prior.newton_step(before, gradient, curvature) - before)
        if self._options.estimate_prior:
            self.uncertainty = _given_guessing(self.covariance) if self._guessing else self.covariance
            if iteration in _VARIANCE_STEPS:
                prior.estimate_variances(self.covariance, self._counted)

        students.absorb(evidence)
        students.update_students(evidence, before, self.uncertainty)
        change = students.standardize(before)
        self.parameters, prior.effects = (before + move) @ change, prior.effects @ change
        students.update_students(evidence, self.parameters, self.uncertainty)

    def _starting_loadings(self, evidence: Evidence) -> Tensor:
        leading, _ = residual_directions(self._products, evidence.score, evidence.information, self._dimensions - 1)
        return leading * math.sqrt(self._products.items) * _STARTING_LOADING

    def _per_parameter(self, first: float, later: float, intercept: float, guessing: float) -> Tensor:
        values = [first, *[later] * (self._dimensions - 1), intercept, *[guessing] * self._guessing]
        return torch.tensor(values, device=self._options.device)


def _given_guessing(covariance: Tensor) -> Tensor:
    """The covariance of the other parameters with the last held fixed, which is what blurs an item's curve."""
    return covariance[:, :-1, :-1] - outer(covariance[:, :-1, -1]) / covariance[:, -1:, -1:]
