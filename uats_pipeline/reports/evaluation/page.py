"""`evaluation.html`: one self-contained page."""

import json
from functools import partial

from uats_pipeline.evaluation import intervals
from uats_pipeline.evaluation.methods import RECOMMENDED, Method
from uats_pipeline.reports.evaluation import bank_charts, charts, multistage_charts, paper
from uats_pipeline.reports.evaluation.findings import describe_choices, findings
from uats_pipeline.reports.evaluation.multistage import Multistage
from uats_pipeline.reports.evaluation.tables import Estimate, EvaluationTables, of_method
from uats_pipeline.reports.rendering import render
from uats_pipeline.reports.wording import METRIC_NAMES
from uats_pipeline.review import groups
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.training.registry import LEARNERS, UNTRAINED

# Table 1 of Yu et al. (2024), as printed: students, items, responses.
_PAPER_DATASETS = {
    "ASSISTments": ("2.3k", "26.7k", "325k"),
    "NIPS-EDU": ("22.0k", "27.6k", "15M"),
    "EXAM": ("9.2k", "1.6k", "133k"),
}


def render_evaluation(tables: EvaluationTables) -> str:
    parts, ranked = tables.sections["multistage"], tables.sections["paper"].get("ranks", {"selector": []})["selector"]
    return render(
        "uats_pipeline.reports.evaluation",
        "evaluation.html",
        [charts, bank_charts, multistage_charts, paper],
        tables=tables,
        run=tables.run,
        findings=findings(tables),
        multistage=Multistage(parts) if "margins" in parts else None,
        paper_selectors=[name for name in SELECTORS.built_in if name in set(ranked)]
        + sorted(set(ranked) - set(SELECTORS.built_in)),
        stability=paper.stability,
        error_ratio_per_step=paper.error_ratio_per_step,
        estimate=Estimate,
        choices=describe_choices(tables),
        least_group=groups.LEAST_STUDENTS,
        least_for_interval=intervals.LEAST_STUDENTS,
        steps=tables.steps,
        measure=tables.measure,
        metrics={
            metric: METRIC_NAMES[metric] for metric in (tables.measure, *METRIC_NAMES) if metric in tables.metrics
        },
        reference=tables.reference if tables.reference in tables.methods else None,
        pairs=_pairs(tables.methods, tables.reference),
        learned=[method for method in tables.methods if method.selector in LEARNERS],
        history_of=partial(of_method, tables.training),
        paper_datasets=_PAPER_DATASETS,
        settings_text=json.dumps(tables.run["settings"], indent=2, ensure_ascii=False),
    )


def _pairs(methods: list[Method], reference: Method) -> list[tuple[str, Method, Method]]:
    """Comparisons that change one thing at a time, so that the effects stay apart."""
    pairs = []
    for method in methods:
        if method == RECOMMENDED:
            pairs.append(("Everything", method, reference))
        elif method.selector == "fisher":
            pairs += [("Adapting", method, method._replace(selector="random")), ("Model", method, reference)]
        elif method.selector in LEARNERS:
            untrained = method._replace(selector=method.selector + UNTRAINED)
            pairs += [
                ("Training", method, untrained),
                ("Rule and training", method, method._replace(selector="fisher")),
            ]
        elif method.selector != "random":
            pairs.append(("Selection rule", method, method._replace(selector="fisher")))
    return [pair for pair in pairs if pair[1] != pair[2] and pair[2] in methods]
