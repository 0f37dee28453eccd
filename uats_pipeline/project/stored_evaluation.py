"""The tables that the evaluation report is made from. They are stored together, so they always agree."""

from dataclasses import fields

from uats_pipeline.project.store import Content, Store
from uats_pipeline.reports.tables import EvaluationTables

METRICS_STEP = "metrics"
REPORT_STEP = "evaluation_report"
REPORT_FILE = "evaluation.html"
_TABLES = [field.name for field in fields(EvaluationTables) if field.name != "run"]


def save_evaluation(store: Store, stamp: str, tables: EvaluationTables) -> None:
    files: dict[str, Content] = {f"evaluation/{name}.parquet": getattr(tables, name) for name in _TABLES}
    files["evaluation/run.json"] = tables.run
    files["metrics.parquet"] = tables.by_fold.query(
        "model in @models and selector in @selectors", local_dict=tables.run["settings"]
    )
    store.save(METRICS_STEP, stamp, files)


def load_evaluation(store: Store, stamp: str | None = None) -> EvaluationTables:
    store.require(METRICS_STEP, stamp)
    tables = {name: store.table(f"evaluation/{name}.parquet") for name in _TABLES}
    return EvaluationTables(run=store.record("evaluation/run.json"), **tables)


def save_report(store: Store, html: str) -> None:
    store.save(REPORT_STEP, store.require(METRICS_STEP)["fingerprint"], {REPORT_FILE: html.encode()})
