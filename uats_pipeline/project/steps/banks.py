"""Calibrated banks: one per fold, one from everyone, and the review of the items."""

from dataclasses import replace
from functools import partial

from uats_pipeline.evaluation.bank_review import FLAGS, review_bank
from uats_pipeline.evaluation.folds import assign_folds, query_flags, testable_length
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.linkage import describe_unlinked
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.project import inputs
from uats_pipeline.project.fitting import calibrated, convergence_check, searched
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.packing import pack_bank
from uats_pipeline.reports.bank_charts import information_and_ability, item_parameters
from uats_pipeline.reports.wording import describe_miskeyed, flag_count
from uats_pipeline.training.validation import Validation


def bank(work: Work, model: str, fold: int | None, needs_skills: bool) -> Product:
    """A model that is there only for the paper's table takes a log with no skills as one skill."""
    responses = inputs.everyone(work) if fold is None else inputs.in_role(work, fold, "train")
    if model == "neuralcdm" and not needs_skills and not responses.item_table["skills"].map(len).any():
        responses = replace(responses, item_table=responses.item_table.assign(skills=[["all"]] * responses.shape[1]))
    has_options = bool(work.settings.structure_choices(model))
    return described(
        work, _searched(work, model, responses, fold) if has_options else calibrated(work, responses, model)
    )


def described(work: Work, fitted: Bank) -> Product:
    flags = fitted.parameters["flag"]
    facts = {
        "iterations": fitted.convergence.iterations,
        "log_likelihood": fitted.convergence.log_likelihoods[-1],
        "structure": fitted.structure,
        "item_prior": fitted.item_prior,
        "flags": flags[flags != ""].value_counts().reset_index(),
        "parameters": partial(item_parameters, parameters=fitted.parameters),
    }
    return Product(pack_bank(fitted), fitted.parameters, facts, [convergence_check(work, fitted)])


def review(work: Work) -> Product:
    responses = inputs.everyone(work)
    if unlinked := describe_unlinked(responses):
        work.log.warning(unlinked)
    # Fitted here, because the dataset's own models need not include the 2PL.
    reviewed = review_bank(responses, calibrated(work, responses, "2pl"), inputs.groups(work))
    flagged = {flag: flag_count(reviewed.bank_review, reviewed.dif, flag) for flag in FLAGS}
    if miskeyed := reviewed.bank_review.query("miskeyed")["item_id"].tolist():
        work.log.warning(f"{describe_miskeyed(miskeyed)}. See the report's bank review.")
    files = {f"{name}.parquet": table for name, table in vars(reviewed).items()}
    return Product(
        files, reviewed.bank_review, flagged | {"information": partial(information_and_ability, scale=reviewed.scale)}
    )


def _searched(work: Work, model: str, responses: ResponseMatrix, fold: int | None) -> Bank:
    seed = work.settings.seed
    if fold is None:
        # The same search as in a fold, on a fifth of the students, and then one fit on all of them.
        is_held_out = (assign_folds(responses, 1, seed)["role"] == "validation").to_numpy()
        training, held_out = responses.of_rows(~is_held_out), responses.of_rows(is_held_out)
        length = testable_length(responses, query_flags(responses, seed), work.settings.test_length)
    else:
        training, held_out = responses, inputs.in_role(work, fold, "validation")
        length = inputs.protocol(work).test_length
    return searched(work, model, training, Validation(held_out, length, seed, work.device), responses)
