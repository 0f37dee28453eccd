"""Logistic items' parameters as people read them."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.errors import UatsError, listed
from uats_pipeline.models.marks.categories import Categories
from uats_pipeline.models.marks.curves import StepCurve
from uats_pipeline.models.marks.steps import StepEstimates


def parameter_table(
    parameters: Tensor, covariance: Tensor, dimensions: int, steps: StepEstimates | None = None
) -> pd.DataFrame:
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
        guessing = _guessing(parameters, steps)
        columns |= {"guessing": guessing, "guessing_se": guessing * (1 - guessing) * covariance[:, -1, -1].sqrt()}
    columns |= {f"loading_{dimension + 1}": parameters[:, dimension] for dimension in range(1, dimensions)}
    if steps:
        columns |= _step_columns(parameters.double(), covariance.double(), dimensions, steps)
    return pd.DataFrame({name: column.double().numpy() for name, column in columns.items()})


def _step_columns(parameters: Tensor, covariance: Tensor, dimensions: int, steps: StepEstimates) -> dict[str, Tensor]:
    """A step's difficulty is the ability at which its logit is zero."""
    slope, line = parameters[:, :1], [0, dimensions]
    difficulty = -(parameters[:, dimensions, None] + steps.offsets) / slope
    direction = torch.stack([difficulty, torch.ones_like(difficulty)], dim=2)
    shared = direction @ covariance[:, line][:, :, line] + 2 * steps.cross[..., line]
    error = ((shared * direction).sum(2) + steps.variance).sqrt() / slope.abs()
    is_shown = steps.categories.has_step & steps.categories.is_partial[:, None]
    return {
        f"step_{number}{suffix}": column
        for suffix, values in (("", difficulty), ("_se", error))
        for number, column in enumerate(values.where(is_shown, torch.nan).T, 1)
    }


def step_names(table: pd.DataFrame) -> list[str]:
    return table.filter(regex=r"^step_\d+$").columns.tolist()


def item_table(items: pd.DataFrame, parameters: pd.DataFrame, credit: np.ndarray) -> pd.DataFrame:
    """`Bank.parameters`. `credit` is as `ResponseMatrix.item_credit` gives it."""
    wrong, right = credit.T
    count = np.rint(wrong + right).astype(int)
    flags = {
        "no responses": count == 0,
        "all correct": wrong == 0,
        "all wrong": right == 0,
        "negative discrimination": parameters["discrimination"].to_numpy() < 0,
    }
    return pd.concat([items["item_id"], parameters], axis=1).assign(
        responses=count,
        proportion_correct=right / np.where(count > 0, count, np.nan),
        flag=np.select(list(flags.values()), list(flags), default=""),
        skills=items["skills"],
    )


def edited_items(before: pd.DataFrame, after: pd.DataFrame) -> np.ndarray:
    """Which rows of two tables of the same items differ in a parameter."""
    columns = before.filter(regex=r"^(discrimination|difficulty|guessing|loading_\d+|step_\d+)$").columns
    return _differ(before[columns], after[columns])


def _differ(before: pd.DataFrame, after: pd.DataFrame) -> np.ndarray:
    return ((before != after) & (before.notna() | after.notna())).any(axis=1).to_numpy()


def edited_weights(
    weights: dict[str, Tensor], before: pd.DataFrame, after: pd.DataFrame, curve: StepCurve
) -> dict[str, Tensor]:
    """As `ModelFamily.edited`."""
    rows = edited_items(before, after)
    names = ["discrimination", *before.filter(like="loading_"), "difficulty", *["guessing"] * ("guessing" in weights)]
    values = torch.tensor(after.loc[rows, names].apply(pd.to_numeric, errors="coerce").to_numpy(float))
    dimensions = weights["loadings"].shape[1]
    values[:, dimensions] *= -values[:, 0]
    guessing = values[:, dimensions + 1 :]
    if (is_bad := ~values.isfinite().all(1) | ((guessing < 0) | (guessing >= 1)).any(1)).any():
        ids = listed(after["item_id"][rows][is_bad.numpy()])
        raise UatsError(f"The parameters of {ids} must be numbers, with any guessing from 0 to below 1.")
    guessing.logit_(eps=1e-9)
    index = torch.tensor(np.flatnonzero(rows))
    changed = model_weights(values, dimensions)
    if categories := Categories.of_weights(weights):
        changed |= _edited_steps(changed, before[rows], after[rows], categories.of_items(index), curve)
    return weights | {name: weights[name].index_copy(0, index, new) for name, new in changed.items()}


def _edited_steps(
    weights: dict[str, Tensor], before: pd.DataFrame, after: pd.DataFrame, categories: Categories, curve: StepCurve
) -> dict[str, Tensor]:
    """Steps that were edited decide an item's difficulty. Otherwise they move with it."""
    names, is_partial = step_names(before), categories.is_partial
    has_step = categories.has_step & is_partial[:, None]
    steps = torch.tensor(after[names].apply(pd.to_numeric, errors="coerce").to_numpy(float)).float()
    logits = (-weights["loadings"][:, :1] * steps).where(has_step, 0.0)
    is_bad = (steps.isfinite() != has_step).any(1) | (is_partial & (weights.get("guessing", 0) > 1e-6))
    if curve.is_ordered:
        is_bad |= ((logits.diff() >= 0) & has_step[:, 1:]).any(1)
    if is_bad.any():
        raise UatsError(
            f"Keep the number of steps of {listed(after['item_id'][is_bad.numpy()])}. An item with partial credit has "
            "no guessing, and under grm its steps must stay in order."
        )
    mean = logits.sum(1) / categories.steps
    intercept = mean.where(torch.tensor(_differ(before[names], after[names])), weights["intercept"])
    return {"intercept": intercept, "offsets": (logits - mean[:, None]) * has_step}


def parameter_matrix(weights: dict[str, Tensor]) -> Tensor:
    """The reverse of `model_weights`."""
    guessing = [weights["guessing"][:, None].logit(eps=1e-9)] if "guessing" in weights else []
    return torch.cat([weights["loadings"], weights["intercept"][:, None], *guessing], dim=1).double()


def model_weights(parameters: Tensor, dimensions: int, steps: StepEstimates | None = None) -> dict[str, Tensor]:
    """For `LogisticItems.of_weights`."""
    parameters = parameters.float()
    weights = {"loadings": parameters[:, :dimensions], "intercept": parameters[:, dimensions]}
    if parameters.shape[1] > dimensions + 1:
        weights["guessing"] = _guessing(parameters, steps)
    weights |= steps.weights if steps else {}
    return {name: value.clone(memory_format=torch.contiguous_format) for name, value in weights.items()}


def _guessing(parameters: Tensor, steps: StepEstimates | None) -> Tensor:
    guessing = parameters[:, -1].sigmoid()
    return guessing.masked_fill(steps.categories.is_partial, 0.0) if steps else guessing
