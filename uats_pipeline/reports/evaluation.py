"""`evaluation.html`: one self-contained page."""

import json
from functools import partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from uats_pipeline.evaluation.bank_review import FLAGS
from uats_pipeline.evaluation.comparison import RECOMMENDED, REFERENCE, Method
from uats_pipeline.evaluation.groups import LEAST_STUDENTS
from uats_pipeline.reports import bank_charts, charts, wording
from uats_pipeline.reports.drawing import as_svg
from uats_pipeline.reports.findings import findings
from uats_pipeline.reports.tables import EvaluationTables, of_method
from uats_pipeline.training.registry import LEARNERS, UNTRAINED

# Table 1 of Yu et al. (2024), as printed: students, items, responses.
_PAPER_DATASETS = {
    "ASSISTments": ("2.3k", "26.7k", "325k"),
    "NIPS-EDU": ("22.0k", "27.6k", "15M"),
    "EXAM": ("9.2k", "1.6k", "133k"),
}


def render_evaluation(tables: EvaluationTables) -> str:
    environment = Environment(
        loader=PackageLoader("uats_pipeline.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = lambda number: f"{number:,.0f}"
    return environment.get_template("evaluation.html").render(
        tables=tables,
        run=tables.run,
        findings=findings(tables),
        words=wording,
        chart=_chart,
        flags=FLAGS,
        least_group=LEAST_STUDENTS,
        steps=tables.steps,
        reference=REFERENCE if REFERENCE in tables.methods else None,
        pairs=_pairs(tables.methods),
        learned=[method for method in tables.methods if method.selector in LEARNERS],
        history_of=partial(of_method, tables.training),
        paper_datasets=_PAPER_DATASETS,
        settings_text=json.dumps(tables.run["settings"], indent=2, ensure_ascii=False),
    )


def _chart(name: str, *arguments: object, **options: Any) -> Markup:
    draw = getattr(charts, name, None) or getattr(bank_charts, name)
    # The chart library escapes the text that it draws, so its SVG is safe to embed.
    return Markup(as_svg(lambda axes: draw(axes, *arguments), **options))


def _pairs(methods: list[Method]) -> list[tuple[str, Method, Method]]:
    """Comparisons that change one thing at a time, so that the effects stay apart."""
    pairs = []
    for method in methods:
        if method == RECOMMENDED:
            pairs.append(("Everything", method, REFERENCE))
        elif method.selector == "fisher":
            pairs += [("Adapting", method, method._replace(selector="random")), ("Model", method, REFERENCE)]
        elif method.selector in LEARNERS:
            untrained = method._replace(selector=method.selector + UNTRAINED)
            pairs += [
                ("Training", method, untrained),
                ("Rule and training", method, method._replace(selector="fisher")),
            ]
        elif method.selector != "random":
            pairs.append(("Selection rule", method, method._replace(selector="fisher")))
    return [pair for pair in pairs if pair[1] != pair[2] and pair[2] in methods]
