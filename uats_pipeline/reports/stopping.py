"""`stopping.html`: one self-contained page."""

from uats_pipeline.reports import stopping_charts
from uats_pipeline.reports.page import render
from uats_pipeline.reports.stopping_findings import RULE_NAMES, contrast, stopping_findings
from uats_pipeline.reports.stopping_tables import StoppingTables


def render_stopping(tables: StoppingTables) -> str:
    values = {"findings": stopping_findings(tables), "rule_names": RULE_NAMES, "contrast": contrast}
    return render("stopping.html", [stopping_charts], tables=tables, run=tables.run, **values)
