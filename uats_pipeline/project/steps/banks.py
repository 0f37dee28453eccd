"""Calibrated banks: one per fold, one from everyone, and the review of the items."""

from dataclasses import replace
from functools import partial

import numpy as np

from uats_pipeline.base.encoding import Content
from uats_pipeline.evaluation.folds import assign_folds, testable_length
from uats_pipeline.evaluation.methods import GIVEN
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.linkage import describe_unlinked
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.registry import MODEL_ENTRIES
from uats_pipeline.project.publishing import is_published, publish
from uats_pipeline.project.settings.dataset import DatasetSettings, structure_choices
from uats_pipeline.project.settings.methods import scored_models
from uats_pipeline.project.step import step
from uats_pipeline.project.steps.folds import folds, in_role, protocol
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.steps.support import inputs
from uats_pipeline.project.steps.support.fitting import calibrated, convergence_check, searched
from uats_pipeline.project.store.names import BANK_PAGE, BANK_REVIEW
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.packing import pack_bank
from uats_pipeline.reports.evaluation.bank_charts import information_and_ability, item_parameters
from uats_pipeline.reports.item_analysis import describe_test, item_sheet
from uats_pipeline.reports.wording import describe_miskeyed, flag_count
from uats_pipeline.review.bank_review import review_bank, review_without_answers
from uats_pipeline.review.flags import FLAGS
from uats_pipeline.simulation.query import query_flags
from uats_pipeline.training.validation import Validation

CONVERGED = {"converged": "The last iteration changed the fit by less than the tolerance."}


def _keys(settings: DatasetSettings, model: str, fold: int | None = None) -> list[str]:
    if model == GIVEN:
        return ["exclude_items", "calibration"]
    entry = MODEL_ENTRIES[model]
    searching = [model, "seed", "test_length", *inputs.AIM] if entry.options else []
    return ["exclude_items", "calibration", *searching, *["models"] * entry.needs_skills]


@step(
    "{model}/bank",
    each=lambda settings: [(model,) for model in settings.models],
    after=[log()],
    settings=_keys,
    checks=CONVERGED,
)
def bank(work: Work, model: str) -> Product:
    """One row per item, with its parameters and their standard errors, from every student."""
    return with_chart(described(work, _fitted(work, model, inputs.everyone(work), None)))


@step(
    "{model}/fold_{fold}/bank",
    each=lambda settings: [(model, fold) for fold in range(settings.folds) for model in scored_models(settings)],
    after=[log(), folds()],
    settings=_keys,
    checks=CONVERGED,
)
def fold_bank(work: Work, model: str, fold: int) -> Product:
    """One row per item, with its parameters and their standard errors, from one fold's training students."""
    return described(work, _fitted(work, model, in_role(work, fold, "train"), fold))


def described(work: Work, fitted: Bank) -> Product:
    facts = {
        "iterations": fitted.convergence.iterations,
        "log_likelihood": fitted.convergence.log_likelihoods[-1],
        "flagged_items": (fitted.parameters["flag"] != "").sum(),
        **fitted.structure,
        "prior": fitted.item_prior,
    }
    return Product(pack_bank(fitted), fitted.parameters, facts, [convergence_check(work, fitted)])


def with_chart(product: Product) -> Product:
    return replace(
        product, facts=product.facts | {"item_parameters": partial(item_parameters, parameters=product.table)}
    )


@step(BANK_REVIEW, after=[log()], settings=["exclude_items", "calibration"], in_root=True)
def review(work: Work) -> Product:
    """One row per item: its classical statistics, its 2PL parameters and fit, and flags for review."""
    responses = inputs.everyone(work)
    if unlinked := describe_unlinked(responses):
        work.log.warning(unlinked)
    # Fitted here, because the dataset's own models need not include the 2PL.
    reviewed = review_bank(responses, calibrated(work, responses, "2pl"), inputs.groups(work), inputs.details(work))
    if (given := inputs.given(work)) and inputs.is_simulated(work):
        reviewed = review_without_answers(reviewed, given.bank)
    flagged = {flag: flag_count(reviewed.bank_review, reviewed.dif, flag) for flag in FLAGS}
    if miskeyed := reviewed.bank_review.query("miskeyed")["item_id"].tolist():
        work.log.warning(f"{describe_miskeyed(miskeyed)}. See bank.html.")
    files: dict[str, Content] = {f"{name}.parquet": table for name, table in vars(reviewed).items()}
    files["item_analysis.csv"] = item_sheet(reviewed.bank_review)
    if len(reviewed.options):
        files["options.csv"] = reviewed.options
    return Product(
        files,
        reviewed.bank_review,
        {
            "test": " ".join(describe_test(reviewed.test_statistics.iloc[0])),
            "items_flagged": flagged,
            "information_and_ability": partial(information_and_ability, scale=reviewed.scale),
        },
    )


@step("bank_report", after=[log(), review()], still_holds=lambda stored: is_published(stored.store, BANK_PAGE))
def bank_page(work: Work) -> Product:
    """One self-contained HTML page with every item's statistics, curve, options and flags. It shows the keys."""
    publish(work.store, [BANK_PAGE])
    return Product({})


def _fitted(work: Work, model: str, responses: ResponseMatrix, fold: int | None) -> Bank:
    if start := inputs.given(work):
        return _anchored(work, start.bank, responses, is_fold=fold is not None)
    # A model that is there only for the paper's table takes a log with no skills as one skill.
    lacks_skills = MODEL_ENTRIES[model].needs_skills and not responses.item_table["skills"].map(len).any()
    if lacks_skills and model not in work.settings.models:
        responses = replace(responses, item_table=responses.item_table.assign(skills=[["all"]] * responses.shape[1]))
    if not structure_choices(work.settings, model):
        return calibrated(work, responses, model)
    seed = work.settings.seed
    if fold is None:
        # The same search as in a fold, on a fifth of the students, and then one fit on all of them.
        is_held_out = (assign_folds(responses, 1, seed)["role"] == "validation").to_numpy()
        training, held_out = responses.of_rows(~is_held_out), responses.of_rows(is_held_out)
        length = testable_length(responses, query_flags(responses, seed), work.settings.test_length)
    else:
        training, held_out = responses, in_role(work, fold, "validation")
        length = protocol(work).test_length
    validation = Validation(held_out, length, seed, work.device, aim=inputs.aim(work, lambda: training))
    return searched(work, model, training, validation, responses)


def _anchored(work: Work, given: Bank, responses: ResponseMatrix, *, is_fold: bool) -> Bank:
    """Simulated answers teach a bank nothing. A fold's full form is the items that the log has answers to."""
    given = given.of_rows(np.flatnonzero(~given.items["item_id"].isin(work.settings.exclude_items)))
    if inputs.is_simulated(work):
        return given
    bank = calibrated(work, responses, given.model, anchor=given)
    table, is_unseen = bank.parameters, ~inputs.everyone(work).is_answered & is_fold
    table = table.assign(
        responses=table["responses"].mask(is_unseen, 0), flag=table["flag"].mask(is_unseen, "no responses")
    )
    return replace(bank, parameters=table, unedited=None)
