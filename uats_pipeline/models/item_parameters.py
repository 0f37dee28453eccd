"""Logistic items' parameters as people read them."""

import pandas as pd
import torch
from torch import Tensor


def parameter_table(parameters: Tensor, covariance: Tensor, dimensions: int) -> pd.DataFrame:
    """From loadings, intercept and any logit of guessing, (items, P), with standard errors by the delta method."""
    slope, intercept = parameters[:, 0], parameters[:, dimensions]
    difficulty = -intercept / slope
    direction = torch.zeros_like(parameters)
    direction[:, 0], direction[:, dimensions] = difficulty / slope, 1 / slope
    columns = {
        "discrimination": slope,
        "difficulty": difficulty,
        "discrimination_se": covariance[:, 0, 0].sqrt(),
        "difficulty_se": torch.einsum("ji,jik,jk->j", direction, covariance, direction).sqrt(),
    }
    if parameters.shape[1] > dimensions + 1:
        guessing = parameters[:, -1].sigmoid()
        columns |= {"guessing": guessing, "guessing_se": guessing * (1 - guessing) * covariance[:, -1, -1].sqrt()}
    columns |= {f"loading_{dimension + 1}": parameters[:, dimension] for dimension in range(1, dimensions)}
    return pd.DataFrame({name: column.double().numpy() for name, column in columns.items()})


def model_weights(parameters: Tensor, dimensions: int) -> dict[str, Tensor]:
    """The arguments of `LogisticItems`."""
    parameters = parameters.float()
    weights = {"loadings": parameters[:, :dimensions], "intercept": parameters[:, dimensions]}
    if parameters.shape[1] > dimensions + 1:
        weights["guessing"] = parameters[:, -1].sigmoid()
    return {name: value.clone(memory_format=torch.contiguous_format) for name, value in weights.items()}
