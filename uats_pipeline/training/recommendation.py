"""Which method to recommend: the standard one, unless validation students show another to be better."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import stats

from uats_pipeline.evaluation.intervals import LEAST_STUDENTS
from uats_pipeline.evaluation.methods import REFERENCE, Method
from uats_pipeline.training.validation import paired_difference

_SIGNIFICANCE = 0.05


def recommend(losses: Mapping[Method, pd.DataFrame]) -> pd.DataFrame:
    """One row per method, from its `Verdict.by_student`. The students are the same for all.

    `p_value` is that of a one-sided paired test that the method's `validation_loss` is below the standard's. The
    `chosen` one has the lowest loss among the standard and those that are significantly better. Random picks are only
    a yardstick, and are never chosen over another selector.
    """
    eligible = [method for method in losses if method.selector != "random"] or list(losses)
    standard = min(eligible, key=lambda each: (each.selector != REFERENCE.selector, each.model != REFERENCE.model))
    table = pd.DataFrame(list(losses)).assign(
        validation_loss=[each["loss"].sum() / each["responses"].sum() for each in losses.values()],
        p_value=[_p_value(each, losses[standard]) for each in losses.values()],
    )
    may_be_chosen = [
        method == standard or (method in eligible and p_value < _SIGNIFICANCE)
        for method, p_value in zip(losses, table["p_value"], strict=True)
    ]
    return table.assign(chosen=table.index == table["validation_loss"][may_be_chosen].idxmin())


def chosen_method(recommendation: pd.DataFrame) -> Method:
    return Method(*recommendation.query("chosen").iloc[0][list(Method._fields)])


def _p_value(ours: pd.DataFrame, standard: pd.DataFrame) -> float:
    difference, error, students = paired_difference(ours, standard)
    if students < LEAST_STUDENTS or not error:
        return np.nan
    return float(stats.t.cdf(difference / error, students - 1))
