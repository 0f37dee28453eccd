"""The two reports."""

from uats_pipeline.project.step import EVALUATION_PAGE, METRICS, STOPPING, STOPPING_PAGE
from uats_pipeline.project.stored_reports import load_evaluation, load_stopping
from uats_pipeline.project.work import Product, Work
from uats_pipeline.reports.evaluation import render_evaluation
from uats_pipeline.reports.findings import findings
from uats_pipeline.reports.stopping import render_stopping
from uats_pipeline.reports.stopping_findings import stopping_findings


def evaluation(work: Work) -> Product:
    tables = load_evaluation(work[METRICS])
    return Product({EVALUATION_PAGE: render_evaluation(tables).encode()}, facts={"finding": findings(tables).headline})


def stopping(work: Work) -> Product:
    tables = load_stopping(work[STOPPING])
    return Product(
        {STOPPING_PAGE: render_stopping(tables).encode()}, facts={"finding": stopping_findings(tables).headline}
    )
