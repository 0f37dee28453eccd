"""Gather a dataset's stored results into the tables of its evaluation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from uats_pipeline.evaluation.comparison import compare
from uats_pipeline.evaluation.diagnostics import by_group, reliability
from uats_pipeline.evaluation.methods import RECOMMENDED, Method, reference_for
from uats_pipeline.ingest.log import public_sources
from uats_pipeline.papers.ranking import rank_selectors
from uats_pipeline.project.settings.dataset import OPERATIONAL_KEYS, DatasetSettings
from uats_pipeline.project.settings.methods import methods_by_fold, paper_methods, scored_methods, scored_models
from uats_pipeline.project.step import Step, step
from uats_pipeline.project.steps.banks import fold_bank, review
from uats_pipeline.project.steps.decisions import decisions
from uats_pipeline.project.steps.folds import protocol
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.steps.multistage_summary import multistage_summary
from uats_pipeline.project.steps.paper import ability_error, theorems
from uats_pipeline.project.steps.replays import choice, recommended, recovery, replay, replayed
from uats_pipeline.project.steps.support import inputs
from uats_pipeline.project.steps.training import history, learned_methods, training
from uats_pipeline.project.store.code_version import library_versions
from uats_pipeline.project.store.lineage import bank_hash, data_hash
from uats_pipeline.project.store.names import METRICS
from uats_pipeline.project.store.reports import evaluation_files
from uats_pipeline.project.store.stamps import fingerprint
from uats_pipeline.project.work import Product, Work
from uats_pipeline.reports.evaluation.charts import length_curves
from uats_pipeline.reports.evaluation.tables import EvaluationTables, shown_lengths
from uats_pipeline.simulation.recovery import recovery_by_ability
from uats_pipeline.stopping.settings import LEARNED
from uats_pipeline.training.registry import LEARNERS, UNTRAINED


def _inputs(settings: DatasetSettings) -> list[Step]:
    tested = [each for fold in range(settings.folds) for each in replayed(scored_methods(settings), fold)]
    later = [
        *choice.steps(settings),
        *recovery.steps(settings),
        *ability_error.steps(settings),
        *theorems.steps(settings),
        *decisions.steps(settings),
    ]
    return [review(), multistage_summary(), *tested, *later]


@step(
    METRICS,
    after=_inputs,
    settings=[key for key in DatasetSettings.model_fields if key not in OPERATIONAL_KEYS],
    in_root=True,
)
def metrics(work: Work) -> Product:
    """One row per model, selector, fold and test length, with pooled curves and paired intervals."""
    tables = _summarize(work)
    asked_for = [method for method in scored_methods(work.settings) if not method.selector.endswith(UNTRAINED)]
    table = tables.by_fold[pd.MultiIndex.from_frame(tables.by_fold[list(Method._fields)]).isin(asked_for)]
    timings = _timings(work, asked_for)
    files = evaluation_files(tables) | {
        "metrics.parquet": table,
        "timings.json": {"methods": timings.to_dict("records")},
    }
    shown = tables.curves[tables.curves["questions"].isin(tables.lengths)]
    facts: dict[str, Any] = {name: shown[shown["metric"] == name] for name in (tables.measure, "auc")}
    facts |= {f"{name}_by_length": partial(length_curves, tables=tables, metric=name) for name in facts}
    return Product(files, table, facts | {"timings": timings})


def provenance(work: Work) -> dict[str, Any]:
    return {
        "name": work.dataset_name,
        "settings": work.public_settings(),
        "threads": work.threads,
        "data_hash": data_hash(work[log()]),
        "bank_hash": bank_hash(work[log()]),
        "is_simulated": inputs.is_simulated(work),
        "versions": library_versions(),
    }


def _summarize(work: Work) -> EvaluationTables:
    settings, folds = work.settings, range(work.settings.folds)
    behind = methods_by_fold(settings, [recommended(work, fold) for fold in folds])
    replays = {
        row: [work[replay(*each)] for each in zip(methods, folds, strict=True)] for row, methods in behind.items()
    }

    def pooled(row: Method, table: str = "predictions") -> pd.DataFrame:
        return _joined([stored.table(table) for stored in replays[row]])

    by_fold = [
        stored.table("metrics").assign(**row._asdict(), fold=fold)
        for row in behind
        for fold, stored in enumerate(replays[row])
    ]
    comparison = compare(
        ((row, pooled(row)) for row in behind), _joined(by_fold), settings.seed, partial(pooled, table="scores")
    )
    reference = reference_for(settings.models)
    checked = {row: pooled(row) for row in (reference, RECOMMENDED) if row in behind}
    histories = [history(work, method) for method in learned_methods(settings)]
    exposure = [
        row._asdict() | pd.DataFrame(each.record("exposure") for each in replays[row]).mean().to_dict()
        for row in behind
    ]
    responses, terms, paper = work[log()], protocol(work), {}
    if settings.preset:
        paper = work[ability_error()].tables() | work[theorems()].tables()
        paper["ranks"] = rank_selectors(comparison, paper_methods(settings), shown_lengths(terms.test_length))
    run = provenance(work) | {"statistics": responses.record("statistics"), "protocol": vars(terms)}
    return EvaluationTables(
        run=run | {"fingerprint": fingerprint(run["data_hash"], run["settings"])},
        audit=responses.table("audit"),
        sources=public_sources(responses.table("sources")),
        calibrations=pd.DataFrame(
            [_calibration(work, model, fold) for model in scored_models(settings) for fold in folds]
        ),
        training=_joined(histories or [pd.DataFrame({"model": []})]),
        choices=_joined([work[choice(fold)].table("candidates").assign(fold=fold) for fold in folds]),
        reliability=_joined([reliability(table).assign(**row._asdict()) for row, table in checked.items()]),
        recovery=recovery_by_ability(_joined([work[recovery(fold)].table("students") for fold in folds])),
        groups=by_group(
            checked[RECOMMENDED], pooled(RECOMMENDED, "traces"), checked.get(reference), inputs.groups(work)
        ),
        **{name: work[review()].table(name) for name in ("bank_review", "dif", "item_curves", "scale")},
        **{name: getattr(comparison, name) for name in ("by_fold", "curves", "differences", "questions_to_match")},
        sections={
            "exposure": {"methods": pd.DataFrame(exposure)},
            "multistage": work[multistage_summary()].tables("multistage/"),
            "paper": paper,
            "score": {"matches": comparison.matches} | _learned_stop(work, partial(pooled, RECOMMENDED, "scores")),
            "decisions": work[decisions()].tables() if settings.pass_mark else {},
        },
    )


def _learned_stop(work: Work, scores: Callable[[], pd.DataFrame]) -> dict[str, pd.DataFrame]:
    if work.settings.stopping.rule != LEARNED:
        return {}
    ends = scores().query("questions == stops_at")
    error = np.average(ends["squared_error"], weights=ends["weight"]) ** 0.5
    return {"learned_stop": pd.DataFrame({"questions": [ends["questions"].mean()], "score_error": [error]})}


def _calibration(work: Work, model: str, fold: int) -> dict[str, object]:
    bank = inputs.stored_bank(work, fold_bank(model, fold))
    options = (f"{option} {'estimated' if value is None else value}" for option, value in bank.structure.items())
    return {
        "model": model,
        "fold": fold,
        "structure": ", ".join(options),
        "responses": bank.parameters["responses"].sum(),
        "unseen_items": (bank.evidence == 0).sum(),
        "iterations": bank.convergence.iterations,
        "last_change": bank.convergence.changes[-1],
    }


def _timings(work: Work, methods: list[Method]) -> pd.DataFrame:
    """Means over the folds. They differ from run to run, and so stay out of the report."""
    rows = [
        method._asdict()
        | {"training_s": work[training(method, fold)].stamp["seconds"] if method.selector in LEARNERS else 0}
        | {"ms_per_question": work[replay(method, fold)].stamp["ms_per_question"]}
        for method in methods
        for fold in range(work.settings.folds)
    ]
    return pd.DataFrame(rows).groupby(list(Method._fields), sort=False).mean().round(4).reset_index()


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True)
