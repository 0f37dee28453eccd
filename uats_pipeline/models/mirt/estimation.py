"""The iteration that fits `mirt`: weigh the responses, move the items, move the students, rescale."""

import math

import torch
from scipy import sparse
from torch import Tensor

from uats_pipeline.models.algebra.residuals import residual_directions
from uats_pipeline.models.interface import Convergence, FitOptions
from uats_pipeline.models.logistic.em import rough_estimates
from uats_pipeline.models.logistic.item_prior import FLAT_VARIANCE, TYPICAL_VARIANCE
from uats_pipeline.models.logistic.step_control import StepControl
from uats_pipeline.models.logistic.targeting import Targeting
from uats_pipeline.models.marks.curves import SEQUENTIAL
from uats_pipeline.models.marks.steps import Steps
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.mirt.propagation import ItemTerms, propagation_blocks
from uats_pipeline.models.mirt.sequential import StepColumns
from uats_pipeline.models.mirt.skill_prior import SkillPrior
from uats_pipeline.models.mirt.uncertain_answer import given_guessing
from uats_pipeline.models.skills import skill_matrix

# On the root mean square change in the responses' predicted chances. Loadings can turn without changing those.
_TOLERANCE = 2e-3
_WARM_UP_STEPS = 4
_VARIANCE_STEPS = range(4, 24)
# Few students, many dimensions and a tight prior can make each rescaling inflate the loadings further.
_RUNAWAY_LOADING = 500.0
_LONGEST_STEP = 0.5
_DAMPING = 0.8
_STARTING_LOADING = 0.1
_STARTING_GUESSING_LOGIT = -2.0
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
        start = rough_estimates(responses, options, SEQUENTIAL)
        self.steps = None
        if rough := start.steps:
            self.steps = Steps.free(SEQUENTIAL, rough.categories, rough.offsets, options.estimate_prior, options.device)
        self._columns = StepColumns(responses, self.steps, dimensions)
        self._blocks = propagation_blocks(self._columns.responses, dimensions, options.device)

        self.parameters = self._per_parameter(0.0, 0.0, 0.0, _STARTING_GUESSING_LOGIT).repeat(responses.shape[1], 1)
        self.parameters[:, [0, dimensions]] = start.parameters.to(self.parameters)
        self.uncertainty = self.parameters.new_zeros(responses.shape[1], dimensions + 1, dimensions + 1)

        slope, intercept, guess = TYPICAL_VARIANCE if options.estimate_prior else FLAT_VARIANCE
        later = (residual_sd or _STARTING_LOADING) ** 2 if options.estimate_prior else slope
        skills = responses.item_table["skills"]
        level, popularity = start.prior.targeting.covariates.to(self.parameters).T * options.estimate_prior
        self._targeting, effects = (
            Targeting(level, popularity, dimensions),
            torch.zeros_like(self.parameters[:1]).repeat(3, 1),
        )
        effects[0] = self.parameters[0]
        effects[:, [0, dimensions]] = start.prior.effects.to(effects)
        self._prior = SkillPrior(
            skill_matrix(skills) if options.estimate_prior else sparse.csr_array((len(skills), 0)),
            self._targeting,
            effects,
            mean_variance=self._per_parameter(1.0, 1.0, 4.0, 1.0),
            residual_variance=self._per_parameter(slope, later, intercept, guess),
            skill_variance=self._per_parameter(0.2, 0.2, 0.5, 0.3).square(),
        )
        is_well_answered = torch.from_numpy(responses.item_outcomes.sum(1) >= _WELL_ANSWERED).to(self.parameters)
        self._counted = torch.ones_like(self.parameters)
        self._counted[:, 1:dimensions] = is_well_answered[:, None] * (residual_sd is None)
        self._counted[:, dimensions + 1 :] = 0
        self._control = StepControl(self.parameters, _LONGEST_STEP)

    def run(self) -> Convergence:
        items = self._item_terms()
        for block in self._blocks:
            for _ in range(_WARM_UP_STEPS):
                block.weigh(items)
                block.update_students(items)
        self.parameters[:, 1 : self._dimensions] = self._starting_loadings()
        items = self._item_terms()
        for block in self._blocks:
            block.update_students(items, same_uncertainty=True)

        record = Convergence(self._options.tolerance or _TOLERANCE)
        responses = sum(block.products.count for block in self._blocks)
        while not record.is_over(self._options.max_iterations, at_least=_VARIANCE_STEPS.stop):
            progress, gradient, information, blur = self._weigh(items)
            items = self._move_students(self._item_move(gradient, information, blur, record.iterations))
            if not self.parameters[:, : self._dimensions].abs().max() < _RUNAWAY_LOADING:
                record.add(-math.inf, math.inf)
                break
            log_likelihood, squared_change = progress.tolist()
            record.add(log_likelihood, math.sqrt(squared_change / responses))
        return record

    def describe_prior(self) -> dict[str, float]:
        residual, skill = self._prior.residual_variance.sqrt().tolist(), self._prior.skill_variance.sqrt().tolist()
        names = [f"loading_{number}" for number in range(1, self._dimensions + 1)] + ["intercept", "guessing_logit"]
        return {
            f"{name}_{part}_sd": sd
            for part, sds in (("residual", residual), ("skill", skill))
            for name, sd in zip(names, sds, strict=False)
        }

    def _item_terms(self) -> ItemTerms:
        return ItemTerms(self._columns.parameters(self.parameters), self._columns.of_items(self.uncertainty))

    def _weigh(self, items: ItemTerms) -> list[Tensor]:
        """`Propagation.progress` and `Propagation.item_derivatives`, added up over the blocks."""
        totals: list[Tensor] = []
        for block in self._blocks:
            evidence = block.weigh(items)
            parts = [block.progress(evidence), *block.item_derivatives(evidence, items)]
            totals = list(map(Tensor.add_, totals, parts)) or parts
        progress, gradient, information, blur = totals
        return [progress, *self._columns.derivatives(gradient, information), self._columns.totals(blur)]

    def _item_move(self, gradient: Tensor, information: Tensor, blur: Tensor, iteration: int) -> Tensor:
        prior, dimensions = self._prior, self._dimensions
        local_covariance = prior.posterior_covariance(information)
        self.covariance = self._targeting.from_local(local_covariance)
        # Half of the blur makes a curvature that is safe to step by.
        information[:, :dimensions, :dimensions].add_(blur, alpha=0.5)
        move = self._control.limit(prior.newton_step(self.parameters, gradient, information) - self.parameters)
        if self._options.estimate_prior:
            self.uncertainty = given_guessing(self.covariance, dimensions)
            if iteration in _VARIANCE_STEPS:
                prior.estimate_variances(local_covariance, self._counted)
        return _DAMPING * move

    def _move_students(self, item_move: Tensor) -> ItemTerms:
        """Then move the items, on the scale where the students are standard normal, and let the students follow."""
        items, dimensions = self._item_terms(), self._dimensions
        for block in self._blocks:
            block.update_students(items)
        means = torch.cat([block.students.mean for block in self._blocks])
        within = torch.stack([block.students.covariance.sum(0) for block in self._blocks]).sum(0) / len(means)
        centre, change = means.mean(0), torch.eye(self.parameters.shape[1], device=means.device)
        change[:dimensions, :dimensions] = torch.linalg.cholesky_ex(within + torch.cov(means.T, correction=0)).L
        change[:dimensions, dimensions] = centre
        if self.steps:
            self.steps.follow(item_move)
        self.parameters, self._prior.effects = (self.parameters + item_move) @ change, self._prior.effects @ change

        logit_shifts, items = items.loadings @ centre, self._item_terms()
        for block in self._blocks:
            block.recentre(logit_shifts)
            block.update_students(items, same_uncertainty=True)
        return items

    def _starting_loadings(self) -> Tensor:
        residuals = [(block.products, block.score, block.information) for block in self._blocks]
        leading, _ = residual_directions(residuals, self._dimensions - 1)
        leading = self._columns.totals(leading)
        return leading * math.sqrt(len(leading)) * _STARTING_LOADING

    def _per_parameter(self, first: float, later: float, intercept: float, guessing: float) -> Tensor:
        values = [first, *[later] * (self._dimensions - 1), intercept, *[guessing] * self._guessing]
        return torch.tensor(values, device=self._options.device)
