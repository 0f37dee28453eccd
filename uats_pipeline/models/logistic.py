"""The 1PL (one shared, estimated slope) and the 2PL."""

from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.models.em import estimate_items
from uats_pipeline.models.grid_model import GridModel
from uats_pipeline.models.interface import Fit, FitOptions
from uats_pipeline.models.matrix import ResponseMatrix


@dataclass(frozen=True)
class LogisticFamily:
    """``P(right) = sigmoid(discrimination * (ability - difficulty))``, with no scaling constant."""

    shared_slope: bool

    def fit(self, responses: ResponseMatrix, options: FitOptions) -> Fit:
        estimates = estimate_items(responses, options, shared_slope=self.shared_slope)
        slope, intercept = estimates.parameters.T
        difficulty = -intercept / slope
        # The delta method, from (slope, intercept) to difficulty.
        direction = torch.stack([difficulty, torch.ones_like(slope)], dim=1) / slope[:, None]
        difficulty_variance = torch.einsum("ji,jik,jk->j", direction, estimates.covariance, direction)
        parameters = {
            "discrimination": slope,
            "difficulty": difficulty,
            "discrimination_se": estimates.covariance[:, 0, 0].sqrt(),
            "difficulty_se": difficulty_variance.sqrt(),
        }
        names = ("slope_mean", "intercept_mean", "slope_sd", "intercept_sd")
        values = torch.cat([estimates.prior.mean, estimates.prior.variance.sqrt()]).tolist()
        return Fit(
            weights={"slope": slope.float(), "intercept": intercept.float()},
            parameters=pd.DataFrame({name: column.numpy() for name, column in parameters.items()}),
            item_prior=dict(zip(names, values, strict=True)) if options.estimate_prior else {},
            convergence=estimates.convergence,
        )

    def build(self, weights: dict[str, Tensor]) -> GridModel:
        return GridModel(weights["slope"], weights["intercept"])


ONE_PARAMETER = LogisticFamily(shared_slope=True)
TWO_PARAMETER = LogisticFamily(shared_slope=False)
