"""Calibrated banks: one per fold, and one from everyone."""

from typing import Any

import dagster as dg

from uats_pipeline.checks import Check
from uats_pipeline.defs.checks import Outcome, gate
from uats_pipeline.defs.metadata import describe_table, small_table
from uats_pipeline.defs.naming import placed
from uats_pipeline.defs.resources.compute import Compute
from uats_pipeline.defs.resources.storage import Storage
from uats_pipeline.models.bank import Bank
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.fitting import fit_bank
from uats_pipeline.project.results import FOLDS_STEP, Results, bank_step
from uats_pipeline.project.stored_log import LOG_STEP
from uats_pipeline.reports.bank_charts import item_parameters
from uats_pipeline.reports.drawing import as_markdown_image

_CHECKS = {"converged": "The last iteration changed the fit by less than the tolerance."}


def bank_asset(dataset: Dataset, model: str, fold: int | None) -> dg.AssetsDefinition:
    whose = "every student" if fold is None else f"the training students of fold {fold}"

    @dg.asset(
        **placed(dataset, bank_step(model, fold), [LOG_STEP if fold is None else FOLDS_STEP], _CHECKS),
        description=f"One row per item, with its {model} parameters and their standard errors, from {whose}.",
        kinds={"pytorch"},
    )
    def bank(storage: Storage, compute: Compute) -> Outcome:
        results = Results(storage.store(dataset), dataset)
        calibrated = fit_bank(results, model, fold, compute.activate())
        checks = yield from gate([_convergence_check(calibrated, dataset.settings.calibration.prior is not None)])
        results.save_bank(fold, calibrated)
        yield dg.MaterializeResult(metadata=_describe(calibrated), check_results=checks)

    return bank


def _convergence_check(bank: Bank, has_prior: bool) -> Check:
    record = bank.convergence
    progress = f"After {record.iterations} iterations the last change was {record.changes[-1]:.1e}."
    if record.converged:
        return Check("converged", True, progress)
    fix = (
        "Raise calibration.max_iterations."
        if has_prior
        else "Items with few answers need calibration.prior: estimated."
    )
    return Check("converged", False, f"The {bank.model} calibration did not converge. {progress} {fix}")


def _describe(bank: Bank) -> dict[str, Any]:
    flags = bank.parameters["flag"]
    return describe_table(bank.parameters) | {
        "iterations": bank.convergence.iterations,
        "log_likelihood": bank.convergence.log_likelihoods[-1],
        "structure": bank.structure,
        "item_prior": bank.item_prior,
        "flags": small_table(flags[flags != ""].value_counts().reset_index()),
        "parameters": dg.MetadataValue.md(as_markdown_image(lambda axes: item_parameters(axes, bank.parameters))),
    }
