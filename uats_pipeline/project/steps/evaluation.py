"""Gather a dataset's stored results into the tables of its evaluation."""

from functools import partial
from typing import Any

import pandas as pd

from uats_pipeline.evaluation.comparison import compare
from uats_pipeline.evaluation.diagnostics import by_group, reliability
from uats_pipeline.evaluation.methods import RECOMMENDED, REFERENCE, Method
from uats_pipeline.evaluation.ranking import rank_selectors
from uats_pipeline.evaluation.recovery import recovery_by_ability
from uats_pipeline.project import inputs
from uats_pipeline.project import step as names
from uats_pipeline.project.code_version import library_versions
from uats_pipeline.project.lineage import data_hash
from uats_pipeline.project.methods import methods_by_fold, paper_methods, scored_methods, scored_models
from uats_pipeline.project.steps.selectors import recommended
from uats_pipeline.project.store import fingerprint
from uats_pipeline.project.stored_reports import evaluation_files
from uats_pipeline.project.work import Product, Work
from uats_pipeline.reports.charts import length_curves
from uats_pipeline.reports.tables import EvaluationTables, shown_lengths
from uats_pipeline.training.registry import LEARNERS, UNTRAINED


def metrics(work: Work) -> Product:
    tables = _summarize(work)
    asked_for = [method for method in scored_methods(work.settings) if not method.selector.endswith(UNTRAINED)]
    table = tables.by_fold[pd.MultiIndex.from_frame(tables.by_fold[list(Method._fields)]).isin(asked_for)]
    timings = _timings(work, asked_for)
    files = evaluation_files(tables) | {
        "metrics.parquet": table,
        "timings.json": {"methods": timings.to_dict("records")},
    }
    auc = tables.curves[(tables.curves["metric"] == "auc") & tables.curves["questions"].isin(tables.lengths)]
    return Product(
        files, table, {"auc": auc, "curves": partial(length_curves, tables=tables, metric="auc"), "timings": timings}
    )


def provenance(work: Work) -> dict[str, Any]:
    return {
        "name": work.dataset.name,
        "settings": work.dataset.public_values(),
        "threads": work.results.threads,
        "data_hash": data_hash(work[names.LOG]),
        "versions": library_versions(),
    }


def _summarize(work: Work) -> EvaluationTables:
    settings, folds = work.settings, range(work.settings.folds)
    behind = methods_by_fold(settings, [recommended(work, fold) for fold in folds])
    replays = {
        row: [work[names.replay_step(*each)] for each in zip(methods, folds, strict=True)]
        for row, methods in behind.items()
    }

    def pooled(row: Method, table: str = "predictions") -> pd.DataFrame:
        return _joined([stored.table(table) for stored in replays[row]])

    by_fold = [
        stored.table("metrics").assign(**row._asdict(), fold=fold)
        for row in behind
        for fold, stored in enumerate(replays[row])
    ]
    comparison = compare(((row, pooled(row)) for row in behind), _joined(by_fold), settings.seed)
    checked = {row: pooled(row) for row in (REFERENCE, RECOMMENDED) if row in behind}
    histories = [
        work[names.training_step(method, fold)].table("history").assign(**method._asdict(), fold=fold)
        for method in scored_methods(settings)
        if method.selector in LEARNERS
        for fold in folds
    ]
    exposure = [
        row._asdict() | pd.DataFrame(each.record("exposure") for each in replays[row]).mean().to_dict()
        for row in behind
    ]
    log, protocol, paper = work[names.LOG], inputs.protocol(work), {}
    if settings.preset:
        paper = work[names.ABILITY_ERROR].tables() | work[names.THEOREMS].tables()
        paper["ranks"] = rank_selectors(comparison, paper_methods(settings), shown_lengths(protocol.test_length))
    run = provenance(work) | {"statistics": log.record("statistics"), "protocol": vars(protocol)}
    return EvaluationTables(
        run=run | {"fingerprint": fingerprint(run["data_hash"], run["settings"])},
        audit=log.table("audit"),
        sources=log.table("sources"),
        calibrations=pd.DataFrame(
            [_calibration(work, model, fold) for model in scored_models(settings) for fold in folds]
        ),
        training=_joined(histories or [pd.DataFrame({"model": []})]),
        choices=_joined([work[names.choice_step(fold)].table("candidates").assign(fold=fold) for fold in folds]),
        reliability=_joined([reliability(table).assign(**row._asdict()) for row, table in checked.items()]),
        recovery=recovery_by_ability(_joined([work[names.recovery_step(fold)].table("students") for fold in folds])),
        groups=by_group(
            checked[RECOMMENDED], pooled(RECOMMENDED, "traces"), checked.get(REFERENCE), inputs.groups(work)
        ),
        **work[names.REVIEW].tables(),
        **vars(comparison),
        sections={
            "exposure": {"methods": pd.DataFrame(exposure)},
            "multistage": work[names.MULTISTAGE].tables("multistage/"),
            "paper": paper,
        },
    )


def _calibration(work: Work, model: str, fold: int) -> dict[str, object]:
    bank = inputs.stored_bank(work, names.bank_step(model, fold))
    options = (f"{option} {'estimated' if value is None else value}" for option, value in bank.structure.items())
    return {
        "model": model,
        "fold": fold,
        "structure": ", ".join(options),
        "responses": bank.parameters["responses"].sum(),
        "unseen_items": (bank.parameters["responses"] == 0).sum(),
        "iterations": bank.convergence.iterations,
        "last_change": bank.convergence.changes[-1],
    }


def _timings(work: Work, methods: list[Method]) -> pd.DataFrame:
    """Means over the folds. They differ from run to run, and so stay out of the report."""
    rows = [
        method._asdict()
        | {"training_s": work[names.training_step(method, fold)].stamp["seconds"] if method.selector in LEARNERS else 0}
        | {"ms_per_question": work[names.replay_step(method, fold)].stamp["ms_per_question"]}
        for method in methods
        for fold in range(work.settings.folds)
    ]
    return pd.DataFrame(rows).groupby(list(Method._fields), sort=False).mean().round(4).reset_index()


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True)
