"""The 1PL (one shared, estimated slope), the 2PL and the 3PL, and their models for partial credit."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from uats_pipeline.models.interface import Fit, FitOptions
from uats_pipeline.models.logistic.em import estimate_items
from uats_pipeline.models.logistic.grid_model import GridModel
from uats_pipeline.models.logistic.items import LogisticWeights
from uats_pipeline.models.logistic.parameters import model_weights, parameter_table
from uats_pipeline.models.marks.curves import ADJACENT, CUMULATIVE, StepCurve
from uats_pipeline.models.matrix import ResponseMatrix


@dataclass(frozen=True)
class LogisticFamily(LogisticWeights):
    """``P(right) = guessing + (1 - guessing) sigmoid(discrimination (ability - difficulty))``."""

    shared_slope: bool = False
    guessing: bool = False
    curve: StepCurve = ADJACENT
    structure: dict[str, Any] = field(default_factory=dict)

    def fit(self, responses: ResponseMatrix, options: FitOptions) -> Fit:
        estimates = estimate_items(
            responses, options, self.curve, shared_slope=self.shared_slope, guessing=self.guessing
        )
        prior: dict[str, float] = {}
        moments = zip(estimates.prior.effects[0].tolist(), estimates.prior.variance.sqrt().tolist(), strict=True)
        for name, (mean, sd) in zip(("slope", "intercept", "guessing_logit"), moments, strict=False):
            prior |= {f"{name}_mean": mean, f"{name}_sd": sd}
        return Fit(
            weights=model_weights(estimates.parameters, 1, estimates.steps),
            parameters=parameter_table(estimates.parameters, estimates.covariance, 1, estimates.steps),
            item_prior=prior if options.estimate_prior else {},
            convergence=estimates.convergence,
            covariance=estimates.covariance.float(),
        )

    def build(self, weights: dict[str, Tensor]) -> GridModel:
        return GridModel.of_weights(weights, self.curve)


ONE_PARAMETER = LogisticFamily(shared_slope=True)
TWO_PARAMETER = LogisticFamily()
THREE_PARAMETER = LogisticFamily(guessing=True)
GRADED = LogisticFamily(curve=CUMULATIVE)
