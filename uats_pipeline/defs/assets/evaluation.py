"""The comparison of methods, and its report."""

import dagster as dg

from uats_pipeline.defs.metadata import describe_table, small_table
from uats_pipeline.defs.naming import placed
from uats_pipeline.defs.resources.compute import Compute
from uats_pipeline.defs.resources.storage import Storage
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.methods import scored_methods
from uats_pipeline.project.results import REVIEW_STEP, Results, recovery_step, replay_step
from uats_pipeline.project.stored_evaluation import (
    METRICS_STEP,
    REPORT_FILE,
    REPORT_STEP,
    load_evaluation,
    save_evaluation,
    save_report,
)
from uats_pipeline.project.summary import summarize
from uats_pipeline.reports.charts import length_curves
from uats_pipeline.reports.drawing import as_markdown_image
from uats_pipeline.reports.evaluation import render_evaluation
from uats_pipeline.reports.findings import findings


def metrics_asset(dataset: Dataset) -> dg.AssetsDefinition:
    folds = range(dataset.settings.folds)
    replays = [replay_step(model, fold, name) for model, name in scored_methods(dataset.settings) for fold in folds]

    @dg.asset(
        **placed(dataset, METRICS_STEP, [*replays, *map(recovery_step, folds), REVIEW_STEP]),
        description="One row per model, selector, fold and test length, with pooled curves and paired intervals.",
        kinds={"parquet"},
    )
    def metrics(storage: Storage, compute: Compute) -> dg.MaterializeResult:
        compute.activate()
        results = Results(storage.store(dataset), dataset)
        tables = summarize(results)
        save_evaluation(results.store, results.stamp(), tables)
        auc = tables.curves[(tables.curves["metric"] == "auc") & tables.curves["questions"].isin(tables.lengths)]
        chart = as_markdown_image(lambda axes: length_curves(axes, tables, "auc"))
        shown = {"auc": small_table(auc), "curves": dg.MetadataValue.md(chart)}
        return dg.MaterializeResult(metadata=describe_table(results.store.table("metrics.parquet")) | shown)

    return metrics


def report_asset(dataset: Dataset) -> dg.AssetsDefinition:
    @dg.asset(
        **placed(dataset, REPORT_STEP, [METRICS_STEP]),
        description="One self-contained HTML page: the finding, the figures behind it, and the audit of the data.",
    )
    def report(storage: Storage) -> dg.MaterializeResult:
        store = storage.store(dataset)
        tables = load_evaluation(store, Results(store, dataset).stamp())
        save_report(store, render_evaluation(tables))
        metadata: dict[str, dg.MetadataValue] = {
            "finding": dg.MetadataValue.text(findings(tables).headline),
            "path": dg.MetadataValue.path(store.folder / REPORT_FILE),
        }
        if storage.report_url:
            metadata["report"] = dg.MetadataValue.url(f"{storage.report_url}/{dataset.name}/{REPORT_FILE}")
        return dg.MaterializeResult(metadata=metadata)

    return report
