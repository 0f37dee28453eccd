"""The item analysis, and which items to look at first. It rests on a 2PL bank from all students."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import torch

from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import Posterior, ResponseModel
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.overall import overall_curves
from uats_pipeline.review.classical import Form
from uats_pipeline.review.dependence import Dependence
from uats_pipeline.review.dif import SIGNIFICANCE, differential_functioning
from uats_pipeline.review.flags import FLAGS
from uats_pipeline.review.groups import LEAST_FOR_MODEL
from uats_pipeline.review.item_fit import fit_items
from uats_pipeline.review.options import likely_keys, option_tables
from uats_pipeline.review.residuals import Residuals
from uats_pipeline.scoring.full_record import for_each_student
from uats_pipeline.scoring.person_fit import UNUSUAL_BELOW, person_fit
from uats_pipeline.simulation.batches import Query

_THIN = 30


@dataclass(frozen=True)
class BankReview:
    """`docs/item-analysis.md` describes the columns.

    Attributes:
        bank_review: One row per item, the most doubtful first: parameters, statistics, and a column for each of
            `FLAGS`. `dif` is empty for an item that could not be tested.
        dif: One row per item and group that could be tested.
        item_curves: One row per item and ability band.
        scale: As `ItemFit.scale`.
        options, option_curves: One row per option of an item, and one per option and ability band.
        item_pairs, dimensions: As in `Dependence`.
        test_statistics: One row.
        students: One row per student, with their person fit.
    """

    bank_review: pd.DataFrame
    dif: pd.DataFrame
    item_curves: pd.DataFrame
    scale: pd.DataFrame
    options: pd.DataFrame
    option_curves: pd.DataFrame
    item_pairs: pd.DataFrame
    dimensions: pd.DataFrame
    test_statistics: pd.DataFrame
    students: pd.DataFrame


def is_miskeyed(parameters: pd.DataFrame) -> pd.Series:
    return parameters["discrimination"] + parameters["discrimination_se"] < 0


def is_weak(bank: Bank, compared_with: np.ndarray | slice = slice(None)) -> np.ndarray:
    slopes = bank.curve_slopes
    return (slopes < pd.Series(slopes[compared_with]).median() / 3) & ~is_miskeyed(bank.parameters).to_numpy()


def unfair_rows(dif: pd.DataFrame) -> pd.DataFrame:
    """Among many items some reach category B by chance, which the q-value allows for."""
    return dif[(dif["category"] != "A") & (dif["q_value"] < SIGNIFICANCE)]


def review_bank(
    responses: ResponseMatrix, bank: Bank, groups: pd.Series, details: pd.DataFrame | None = None
) -> BankReview:
    """`details` has a row for each response, in order, with any of its `option` and `response_time_s`."""
    details = pd.DataFrame() if details is None else details
    fit, model, ids = fit_items(responses, bank), bank.response_model(), bank.parameters["item_id"]
    residuals, form = Residuals.of(model, responses, fit.abilities), Form.of(responses, bank)
    rest = form.rest if form.is_fixed else residuals.ability_without(fit.abilities, fit.errors)
    dif, dependence = differential_functioning(responses, fit.abilities, groups), Dependence.of(model, responses)
    options, option_curves = option_tables(responses, details.get("option"), rest, fit)

    is_thin = bank.parameters["responses"] < _THIN
    statistics = [
        form.item_statistics(rest, details.get("response_time_s")),
        residuals.mean_squares().mask(is_thin),
        fit.statistics(),
    ]
    table = pd.concat([bank.parameters.drop(columns="flag"), *statistics], axis=1)
    keys = likely_keys(options, ids[is_miskeyed(table)])
    dependent = dependence.item_pairs.query("dependent")[["item_id", "other_item_id"]].to_numpy().ravel()
    table = table.assign(
        likely_key=keys.reindex(ids).to_numpy(),
        miskeyed=is_miskeyed(table),
        weak=is_weak(bank),
        misfitting=(table["rmsd"] > 0.05) & (table["fit_p"] < 0.001),
        dif=ids.isin(unfair_rows(dif)["item_id"]).astype("boolean").where(ids.isin(dif["item_id"])),
        dependent=ids.isin(dependent),
        extreme=(table["proportion_correct"] - 0.5).abs() > 0.48,
        thin=is_thin,
    ).astype({"likely_key": str})
    order = ["miskeyed", "likely_key", "weak", "misfitting", "dif", "dependent", "thin", "extreme", "fit_p"]
    ranked = table.fillna({"dif": False}).assign(likely_key=table["likely_key"].notna())
    ranked = ranked.sort_values(order, ascending=[name in ("thin", "fit_p") for name in order], kind="stable")

    students = for_each_student(model, responses, partial(_person, model)).reset_index()
    summary = form.summary() | {"marginal_reliability": fit.marginal_reliability, "dimensions": dependence.count}
    scale = fit.scale
    if responses.shape[0] < LEAST_FOR_MODEL:
        summary["marginal_reliability"], students["person_fit"] = np.nan, np.nan
        scale = scale.assign(standard_error=np.nan)
    return BankReview(
        *(table.loc[ranked.index].reset_index(drop=True), dif, fit.curves(ids), scale, options, option_curves),
        item_pairs=dependence.item_pairs,
        dimensions=dependence.dimensions,
        test_statistics=pd.DataFrame([summary]),
        students=students.assign(marks=form.totals, unusual=students["person_fit"] < UNUSUAL_BELOW),
    )


def review_without_answers(simulated: BankReview, bank: Bank) -> BankReview:
    """For answers that were simulated from the bank. They can show nothing of an item, so only its parameters stay."""
    own = bank.parameters.assign(miskeyed=bank.parameters["discrimination"] < 0)
    own = own.assign(weak=is_weak(bank) & ~own["miskeyed"], dif=pd.array([None] * len(own), "boolean"))
    own = own.assign(**dict.fromkeys(FLAGS.keys() - own.columns, False), responses=own["responses"].replace(0, np.nan))
    table = own[own["item_id"].isin(simulated.bank_review["item_id"])].reindex(columns=simulated.bank_review.columns)
    abilities = torch.linspace(-3, 3, 13)
    expected = overall_curves(bank.response_model(), abilities, torch.arange(len(bank)))[0]
    curves = pd.DataFrame(expected.T.numpy(), own["item_id"], pd.Index(abilities.numpy(), name="ability")).stack()
    return replace(
        simulated,
        bank_review=table.sort_values(["miskeyed", "weak"], ascending=False, kind="stable", ignore_index=True),
        item_curves=curves.rename("expected").reset_index().assign(attempts=0.0, observed=np.nan),
        item_pairs=simulated.item_pairs[:0],
    )


def _person(model: ResponseModel, belief: Posterior, record: Query) -> pd.DataFrame:
    fit = person_fit(model, belief, record.items, record.credit, record.present)
    return pd.DataFrame(
        {"ability": belief.ability, "standard_error": belief.standard_error, "person_fit": fit}, dtype=float
    )
