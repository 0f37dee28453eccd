"""A bank as a table that other programs can read, with the formula that gives its columns their meaning."""

import numpy as np
import pandas as pd

from uats_pipeline.exchange.dialects import GPCM, GRM, SEQUENTIAL
from uats_pipeline.ingest.log import max_scores
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.logistic.parameters import step_names
from uats_pipeline.models.marks.categories import Categories

_STEP_FORMULAS = {
    GPCM: "P(category k) / P(category k - 1) = exp(z + intercept_k), the generalized partial credit model",
    GRM: "P(category k or higher) = 1 / (1 + exp(-(z + intercept_k))), the graded response model",
    SEQUENTIAL: "P(passing step k, given step k - 1) = 1 / (1 + exp(-(z + intercept_k))), the sequential model",
}


def parameter_sheet(bank: Bank) -> pd.DataFrame:
    """One row per item, which `read_bank` reads back. It has the bank's item attributes, so leave any keys out."""
    shown = bank.parameters.filter(["item_id", "responses", "proportion_correct"])
    parameters = _logistic_columns(bank) if is_logistic(bank) else pd.DataFrame(index=shown.index)
    attributes = bank.items.drop(columns=[*shown, *parameters], errors="ignore")
    for name in attributes.columns.intersection(["skills", "enemies"]):
        attributes[name] = attributes[name].map("; ".join).astype(str)
    return pd.concat([shown[["item_id"]], parameters, shown.drop(columns="item_id"), attributes], axis=1)


def is_logistic(bank: Bank) -> bool:
    return "loadings" in bank.weights and "intercept" in bank.weights


def formula(bank: Bank) -> list[str]:
    """Sentences that define the columns of `parameter_sheet`."""
    if not is_logistic(bank):
        return [f"The model {bank.model} is a neural network, so no table of item parameters gives its predictions."]
    dimensions = bank.weights["loadings"].shape[1]
    terms = " + ".join(f"slope_{each} * ability_{each}" for each in range(1, dimensions + 1))
    curve = "1 / (1 + exp(-(z + intercept)))"
    lines = [
        f"For each item, z = {terms}. The metric is logistic, with no constant of 1.702.",
        f"P(right) = guessing + (1 - guessing) * {curve}." if "guessing" in bank.weights else f"P(right) = {curve}.",
    ]
    if bank.has_partial_credit.any():
        lines += [
            f"For an item with partial credit, {_STEP_FORMULAS[_step_model(bank)]}.",
            "A mark is in the highest category k whose mark_k it reaches, or else in category 0. worth_k is the mean "
            "mark in category k.",
        ]
    if dimensions == 1:
        lines.append(
            "The same curve has discrimination = slope_1 and difficulty = -intercept / slope_1, and any step has "
            "step_k = -intercept_k / slope_1."
        )
        return [*lines, "Ability is standard normal in the population, and a student's is its posterior mean (EAP)."]
    return [
        *lines,
        f"The {dimensions} abilities are independent and standard normal in the population. A student's score is the "
        "posterior mean (EAP) of ability_1. Every slope is needed: slope_1 alone is not a 2PL discrimination.",
    ]


def _step_model(bank: Bank) -> str:
    return {"grm": GRM, "mirt": SEQUENTIAL}.get(bank.model, GPCM)


def _logistic_columns(bank: Bank) -> pd.DataFrame:
    weights, is_partial = {name: each.double().numpy() for name, each in bank.weights.items()}, bank.has_partial_credit
    slopes, maxima = weights["loadings"], max_scores(bank.items)
    of_binary = "MIRT" if slopes.shape[1] > 1 else "3PL" if "guessing" in weights else "2PL"
    columns = {"model": np.where(is_partial, _step_model(bank).upper(), of_binary)}
    columns |= _numbered("slope", slopes) | {"intercept": np.where(is_partial, np.nan, weights["intercept"])}
    marks = {}
    if categories := Categories.of_weights(bank.weights):
        has_step = categories.has_step.numpy() & is_partial[:, None]
        steps = weights["intercept"][:, None] + weights["offsets"]
        columns |= _numbered("intercept", np.where(has_step, steps, np.nan))
        floors, shares = ((weights[name] * maxima[:, None]).round(6) for name in ("floors", "shares"))
        marks = _numbered("mark", np.where(has_step, floors, np.nan))
        marks |= _numbered("worth", np.where(np.c_[is_partial, has_step], shares, np.nan), first=0)
    if "guessing" in weights:
        columns["guessing"] = np.where(is_partial, np.nan, weights["guessing"])
    usual = ["discrimination", "difficulty", *step_names(bank.parameters)] * (slopes.shape[1] == 1)
    table = pd.DataFrame(columns).astype({"model": str}).join(bank.parameters[usual])
    return table.assign(max_score=maxima, **marks)


def _numbered(name: str, values: np.ndarray, first: int = 1) -> dict[str, np.ndarray]:
    return {f"{name}_{number}": column for number, column in enumerate(values.T, first)}
