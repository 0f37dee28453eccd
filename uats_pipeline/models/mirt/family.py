"""The multidimensional logistic model, with loadings and intercepts that borrow strength from skills."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.errors import UatsError
from uats_pipeline.ingest.log import max_scores
from uats_pipeline.models.interface import Fit, FitOptions
from uats_pipeline.models.logistic.items import LogisticWeights
from uats_pipeline.models.logistic.parameters import model_weights, parameter_table
from uats_pipeline.models.marks.curves import SEQUENTIAL
from uats_pipeline.models.marks.steps import StepEstimates
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.mirt.estimation import MirtEstimation
from uats_pipeline.models.mirt.gaussian_model import GaussianModel
from uats_pipeline.models.mirt.uncertain_answer import flatten_to_mean_curve
from uats_pipeline.models.overall import mean_gradients
from uats_pipeline.models.registry import MAX_DIMENSIONS


class MirtFamily(LogisticWeights):
    """``P(right) = guessing + (1 - guessing) sigmoid(loadings . ability + intercept)``.

    `residual_sd` is how far an item's loadings on the later dimensions may stray from its skills'. None
    estimates it.
    """

    structure: ClassVar[dict[str, Any]] = {"dimensions": 8, "guessing": False, "residual_sd": None}
    curve = SEQUENTIAL

    def fit(self, responses: ResponseMatrix, options: FitOptions) -> Fit:
        dimensions, guessing, residual_sd = (options.structure[name] for name in self.structure)
        if not 1 <= dimensions <= MAX_DIMENSIONS or not (residual_sd is None or residual_sd > 0):
            raise UatsError(f"mirt takes 1 to {MAX_DIMENSIONS} dimensions, and a residual_sd above 0 or None.")
        dimensions = min(dimensions, *responses.shape)
        estimation = MirtEstimation(responses, options, dimensions, guessing, residual_sd)
        convergence = estimation.run()

        parameters, covariance = estimation.parameters.cpu().clone(), estimation.covariance.cpu()
        flattening = flatten_to_mean_curve(parameters, estimation.uncertainty.cpu())
        steps = estimation.steps.estimates(estimation.covariance) if estimation.steps else None
        steps = replace(steps, offsets=steps.offsets * flattening) if steps else None
        answers = responses.item_outcomes.sum(1)
        rotation = overall_first(parameters, dimensions, steps, responses.item_table, answers)
        parameters, covariance = parameters @ rotation, rotation.T @ covariance @ rotation
        steps = replace(steps, cross=steps.cross @ rotation.double()) if steps else None
        return Fit(
            weights=model_weights(parameters, dimensions, steps),
            parameters=parameter_table(parameters, covariance, dimensions, steps),
            item_prior=estimation.describe_prior() if options.estimate_prior else {},
            convergence=convergence,
            covariance=covariance,
        )

    def build(self, weights: dict[str, Tensor]) -> GaussianModel:
        return GaussianModel.of_weights(weights, self.curve)


def overall_first(
    parameters: Tensor,
    dimensions: int,
    steps: StepEstimates | None,
    items: pd.DataFrame,
    answers: np.ndarray | None = None,
) -> Tensor:
    """The rotation of the parameters that makes the first dimension the overall ability, (P, P)."""
    answers = np.ones(len(items)) if answers is None else answers
    rotation, weights = torch.eye(parameters.shape[1]), torch.from_numpy(answers).float()
    worth = torch.tensor(max_scores(items) * (answers > 0)).float()
    overall = worth @ mean_gradients(MIRT.build(model_weights(parameters, dimensions, steps)), len(worth))
    rotation[:dimensions, :dimensions] = _principal_axes(
        overall.float(), parameters[:, :dimensions], weights / weights.sum()
    )
    return rotation


def _principal_axes(overall: Tensor, loadings: Tensor, shares: Tensor) -> Tensor:
    """The rotation whose first axis is `overall`, the direction in which the bank's expected total rises.

    The other axes follow in order of how much they are used, each pointing the way its items mostly do.
    """
    others = torch.linalg.qr(overall[:, None], mode="complete").Q[:, 1:]
    rest = loadings @ others
    others = others @ torch.linalg.eigh(rest.T @ (rest * shares[:, None])).eigenvectors.flip(1)
    others = others * torch.where(shares @ (loadings @ others) ** 3 < 0, -1.0, 1.0)
    return torch.cat([overall[:, None] / overall.norm(), others], dim=1)


MIRT = MirtFamily()
