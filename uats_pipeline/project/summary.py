"""Gather a dataset's stored results into the tables of its evaluation."""

from importlib.metadata import version

import pandas as pd

from uats_pipeline.evaluation.comparison import Method, compare
from uats_pipeline.project.dataset import DatasetSettings
from uats_pipeline.project.results import Results
from uats_pipeline.reports.tables import EvaluationTables
from uats_pipeline.training.registry import LEARNERS, UNTRAINED

# Paths and URLs stay out of the report: it gets passed around, and they can hold secrets.
_PRIVATE_KEYS = ("source", "items", "how_to_get")


def scored_methods(settings: DatasetSettings) -> list[Method]:
    """Each model with each selector. A learned selector is also scored as it was before training."""
    return [
        Method(model, name)
        for model in settings.models
        for selector in settings.selectors
        for name in [selector + UNTRAINED] * (selector in LEARNERS) + [selector]
    ]


def summarize(results: Results) -> EvaluationTables:
    settings = results.dataset.settings
    folds, methods = range(settings.folds), scored_methods(settings)
    predictions = (
        (method, [results.replayed(method.model, fold, method.selector, "predictions") for fold in folds])
        for method in methods
    )
    histories = [
        results.training(model, fold, selector)[1].assign(model=model, selector=selector, fold=fold)
        for model, selector in methods
        if selector in LEARNERS
        for fold in folds
    ]
    run = {
        "name": results.dataset.name,
        "settings": {key: value for key, value in results.dataset.values().items() if key not in _PRIVATE_KEYS},
        "statistics": results.log.statistics(),
        "protocol": vars(results.protocol()),
        "fingerprint": results.stamp(),
        "versions": {package: version(package) for package in ("uats-pipeline", "torch", "numpy")},
    }
    return EvaluationTables(
        run=run,
        audit=results.log.table("audit"),
        sources=results.log.table("sources"),
        calibrations=pd.DataFrame([_calibration(results, model, fold) for model in settings.models for fold in folds]),
        training=pd.concat(histories, ignore_index=True) if histories else pd.DataFrame({"model": []}),
        **vars(compare(predictions, settings.seed)),
    )


def _calibration(results: Results, model: str, fold: int) -> dict[str, object]:
    bank = results.bank(model, fold)
    return {
        "model": model,
        "fold": fold,
        "responses": bank.parameters["responses"].sum(),
        "unseen_items": (bank.parameters["responses"] == 0).sum(),
        "iterations": bank.convergence.iterations,
        "last_change": bank.convergence.largest_changes[-1],
    }
