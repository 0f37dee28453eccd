"""Gather a dataset's stored results into the tables of its evaluation."""

from importlib.metadata import version

import pandas as pd

from uats_pipeline.evaluation.comparison import RECOMMENDED, REFERENCE, Method, compare
from uats_pipeline.evaluation.diagnostics import by_group, reliability
from uats_pipeline.evaluation.recovery import recovery_by_ability
from uats_pipeline.project.methods import methods_by_fold, scored_methods
from uats_pipeline.project.results import Results
from uats_pipeline.reports.tables import EvaluationTables
from uats_pipeline.training.registry import LEARNERS

# Paths and URLs stay out of the report: it gets passed around, and they can hold secrets.
_PRIVATE_KEYS = ("source", "items", "how_to_get")


def summarize(results: Results) -> EvaluationTables:
    settings = results.dataset.settings
    folds = range(settings.folds)
    behind = methods_by_fold(settings, [results.recommended(fold) for fold in folds])

    def replayed(row: Method, table: str = "predictions") -> list[pd.DataFrame]:
        return [results.replayed(model, fold, selector, table) for fold, (model, selector) in enumerate(behind[row])]

    pooled = {row: _joined(replayed(row)) for row in (REFERENCE, RECOMMENDED) if row in behind}
    histories = [
        results.training(model, fold, selector)[1].assign(model=model, selector=selector, fold=fold)
        for model, selector in scored_methods(settings)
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
        training=_joined(histories or [pd.DataFrame({"model": []})]),
        choices=_joined([results.choice(fold).assign(fold=fold) for fold in folds]),
        reliability=_joined([reliability(table).assign(**row._asdict()) for row, table in pooled.items()]),
        recovery=recovery_by_ability(_joined([results.recovery(fold) for fold in folds])),
        groups=by_group(
            pooled[RECOMMENDED], _joined(replayed(RECOMMENDED, "traces")), pooled.get(REFERENCE), results.groups()
        ),
        **vars(results.review()),
        **vars(compare(((row, replayed(row)) for row in behind), settings.seed)),
    )


def _calibration(results: Results, model: str, fold: int) -> dict[str, object]:
    bank = results.bank(model, fold)
    return {
        "model": model,
        "fold": fold,
        "structure": ", ".join(
            f"{option} {'estimated' if value is None else value}" for option, value in bank.structure.items()
        ),
        "responses": bank.parameters["responses"].sum(),
        "unseen_items": (bank.parameters["responses"] == 0).sum(),
        "iterations": bank.convergence.iterations,
        "last_change": bank.convergence.changes[-1],
    }


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True)
