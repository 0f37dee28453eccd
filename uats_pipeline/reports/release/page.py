"""`index.html`: the current release, for the people who sign it off."""

import math
from functools import partial

import pandas as pd

from uats_pipeline.administration.constraints.settings import amount
from uats_pipeline.reports.release import charts
from uats_pipeline.reports.release.dossier import Dossier
from uats_pipeline.reports.release.summary import describe_length, summarize
from uats_pipeline.reports.rendering import render

_render = partial(render, "uats_pipeline.reports.release")
_EVERY_LENGTH_TO = 20


def render_index(name: str, dossier: Dossier | None, standing: list[str]) -> str:
    if dossier is None:
        return _render("no_release.html", [], name=name, standing=standing)
    return _render(
        "index.html",
        [charts],
        name=name,
        release=dossier.name,
        dossier=dossier,
        evidence=dossier.evidence,
        summary=summarize(dossier, standing),
        lengths=_lengths(dossier),
        describe_length=describe_length,
        amount=amount,
        band=partial(_band, dossier),
        span_of_cut=_span_of_cut,
    )


def _lengths(dossier: Dossier) -> pd.DataFrame:
    """The simulated figures beside the log's, for the lengths that are worth a row."""
    table = dossier.tables["lengths"].assign(standard_error=lambda rows: rows["standard_error"] * dossier.unit)
    if dossier.evidence:
        table = table.merge(dossier.evidence.tables["lengths"], on="questions", how="outer")
    questions, own = table["questions"], dossier.figures["longest"]
    return table[(questions <= _EVERY_LENGTH_TO) | (questions % 5 == 0) | (questions == own)]


def _band(dossier: Dossier, low: float, high: float) -> str:
    mean = dossier.plan["scale"]["mean"] if dossier.plan.get("scale") else 0.0
    start, end = (f"{mean + dossier.unit * edge:g}" for edge in (low, high))
    return f"Below {end}" if math.isnan(low) else f"Above {start}" if math.isnan(high) else f"{start} to {end}"


def _span_of_cut(start: float, below: float) -> str:
    limits = [
        f"{words} {limit:zg}" for words, limit in (("at least", start), ("below", below)) if not math.isnan(limit)
    ]
    return ", and ".join(limits) or "any"
