"""`stopping.html`: one self-contained page."""

from uats_pipeline.reports.release.dossier import Dossier
from uats_pipeline.reports.rendering import render
from uats_pipeline.reports.stopping import charts
from uats_pipeline.reports.stopping.findings import (
    RULE_NAMES,
    contrast,
    ending_practice,
    ending_the_test,
    leads_with_the_test,
)
from uats_pipeline.reports.stopping.tables import StoppingTables


def render_stopping(tables: StoppingTables, dossier: Dossier | None) -> str:
    verdicts = {"practice": ending_practice(tables, dossier), "test": dossier and ending_the_test(dossier)}
    return render(
        "uats_pipeline.reports.stopping",
        "stopping.html",
        [charts],
        tables=tables,
        run=tables.run,
        release=dossier and dossier.name,
        evidence=dossier and dossier.evidence,
        verdicts=verdicts,
        order=["test", "practice"] if leads_with_the_test(tables, dossier) else ["practice", "test"],
        rule_names=RULE_NAMES,
        contrast=contrast,
    )
