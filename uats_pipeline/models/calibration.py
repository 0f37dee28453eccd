"""From a response log to a bank."""

import warnings
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch

from uats_pipeline.devices import resolve_device
from uats_pipeline.errors import ConvergenceWarning, UatsError, UnlinkedScalesWarning, suggest
from uats_pipeline.ingest.log import ResponseLog
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import FitOptions
from uats_pipeline.models.linkage import describe_unlinked
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.registry import MODELS


def calibrate(
    log: ResponseLog | ResponseMatrix,
    model: str = "2pl",
    *,
    prior: Literal["estimated"] | None = "estimated",
    tolerance: float | None = None,
    max_iterations: int = 500,
    device: str | torch.device = "auto",
    **structure: Any,
) -> Bank:
    """Estimate item parameters on a scale where the students' abilities are standard normal.

    Args:
        prior: ``"estimated"`` shrinks each item toward the bank's own distribution, so that an item with few
            answers stays usable. None gives plain marginal maximum likelihood.
        tolerance: Stop when an iteration changes less than this. None is the model's own default.
        structure: The model's own options. `mirt` has `dimensions`, `guessing` and `residual_sd`.
    """
    family = MODELS[model]
    if not isinstance(log, ResponseLog | ResponseMatrix):
        raise UatsError(f"calibrate takes the result of read_responses, not a {type(log).__name__}.")
    if prior not in ("estimated", None):
        raise UatsError(f"prior is {prior!r}. Use 'estimated' or None.")
    if max_iterations < 1:
        raise UatsError("max_iterations must be at least 1.")
    for option in structure.keys() - family.structure.keys():
        known = [*family.structure, "prior", "tolerance", "max_iterations", "device"]
        raise UatsError(f"{model} has no option '{option}'. {suggest(option, known)}")
    structure = family.structure | structure
    responses = log if isinstance(log, ResponseMatrix) else ResponseMatrix.from_log(log)
    if not len(responses.item):
        raise UatsError("There are no responses to calibrate.")
    if unlinked := describe_unlinked(responses):
        warnings.warn(unlinked, UnlinkedScalesWarning, stacklevel=2)

    fit = family.fit(
        responses, FitOptions(structure, prior is not None, tolerance, max_iterations, resolve_device(device))
    )
    if not fit.convergence.converged:
        warnings.warn(
            f"The {model} calibration did not converge in {fit.convergence.iterations} iterations: "
            f"the last change was {fit.convergence.changes[-1]:.2g}. {fit.convergence.advice}",
            ConvergenceWarning,
            stacklevel=2,
        )
    parameters = _item_table(responses, fit.parameters)
    described = parameters, responses.item_table, fit.weights, fit.item_prior, fit.convergence
    return Bank(model, structure, *described, covariance=fit.covariance)


def _item_table(responses: ResponseMatrix, parameters: pd.DataFrame) -> pd.DataFrame:
    wrong, right = responses.item_outcomes.T
    count = wrong + right
    flags = {
        "no responses": count == 0,
        "all correct": wrong == 0,
        "all wrong": right == 0,
        "negative discrimination": parameters["discrimination"].to_numpy() < 0,
    }
    return pd.concat([responses.item_table["item_id"], parameters], axis=1).assign(
        responses=count,
        proportion_correct=right / np.where(count > 0, count, np.nan),
        flag=np.select(list(flags.values()), list(flags), default=""),
        skills=responses.item_table["skills"],
    )
