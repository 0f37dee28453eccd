"""The figures of finished runs that docs/benchmarks.md quotes: python -m benchmarks.figures PROJECT/output/NAME..."""

import sys
from pathlib import Path

from uats_pipeline.evaluation.methods import RECOMMENDED, REFERENCE, Method
from uats_pipeline.project.store.reports import load_evaluation, load_stopping
from uats_pipeline.project.store.stamps import Store
from uats_pipeline.reports.evaluation.multistage import Multistage
from uats_pipeline.reports.evaluation.paper import error_ratio_per_step, stability
from uats_pipeline.reports.stopping.findings import contrast, ending_practice
from uats_pipeline.reports.wording import figure, length, length_span, method_name, span

RANDOM, UATS = (REFERENCE._replace(selector=name) for name in ("random", "uats"))


def with_span(estimate, metric="auc"):
    return f"{figure(estimate.value, metric, signed=True)} ({span(estimate, metric)})"


def show_selection(tables):
    print(f"  AUC after {tables.lengths}")
    for method in (RANDOM, REFERENCE, RECOMMENDED):
        print(f"  {method_name(method):26}", *(figure(auc.value, "auc") for auc in tables.at_lengths(method, "auc")))
    learned = [
        (each, Method(each.model, "random")) for each in tables.all_methods if each.selector in ("bobcat", "ncat")
    ]
    for method, baseline in ((REFERENCE, RANDOM), (UATS, REFERENCE), (RECOMMENDED, REFERENCE), *learned):
        print(
            f"  {method_name(method)} less {method_name(baseline)}:",
            "; ".join(map(with_span, tables.at_lengths(method, "auc", baseline))),
        )
    print(f"  coverage on simulated students: {tables.recovery['coverage'].iloc[-1]:.1%}")


def show_goal(tables):
    measure = tables.measure
    for each in ("score_error", "minutes", "auc"):
        matches = [
            tables.match(method, each) for method in (*(step[1] for step in tables.steps), Method("mirt", "uats"))
        ]
        shown = "; ".join(f"{length(match.value)} ({length_span(match)})" for match in matches if match)
        print(f"  to match in {each}, by model, rule, training, and for MIRT + UATS: {shown}")
    print(f"  2PL + Fisher at full length: {tables.at_lengths(REFERENCE, measure)[-1].value:.4f}")
    if "minutes" in tables.metrics:
        print(f"  its minutes: {tables.at_lengths(REFERENCE, 'minutes')[-1].value:.1f}")
    trained = [(Method(model, "uats"), Method(model, "uats_untrained")) for model in tables.run["settings"]["models"]]
    for method, baseline in ((RECOMMENDED, REFERENCE), tables.steps[-1][1:], *trained):
        gaps = (with_span(gap, measure) for gap in tables.at_lengths(method, measure, baseline))
        print(f"  {measure}, {method_name(method)} less {method_name(baseline)}:", "; ".join(gaps))
    for name, table in tables.sections["decisions"].items():
        if name != "sweeps":
            print(table.round(3).to_string())


def show_multistage(multistage):
    print(multistage.designs[["replaced", "unanswered", "gap", "students"]].round(3))
    for row in multistage.tables["margins"].query("design == 'all'").itertuples():
        print(
            f"  {row.source} {row.method} {row.metric}:",
            with_span(multistage.estimate(row.source, "all", row.method, row.metric), row.metric),
        )


def show_paper(tables):
    paper = tables.sections["paper"]
    cells = paper["ranks"].assign(value=100 * paper["ranks"]["value"])
    print(
        cells.pivot(index=["model", "selector"], columns=["questions", "metric"], values="value")
        .sort_index(axis=1)
        .round(2)
        .to_string()
    )
    print(
        cells.query("selector == 'uats'").round(4).to_string(),
        paper["error_matches"].round(1),
        stability(tables.training).round(5),
        sep="\n",
    )
    print(f"  hypergradient error per inner step: {error_ratio_per_step(paper['gradient_errors']):.2f}")


def show(folder):
    store = Store(Path(folder))
    tables, stopping = load_evaluation(store.open("metrics")), load_stopping(store.open("stopping/rules"))
    print(tables.run["name"])
    show_goal(tables)
    show_selection(tables)
    if "margins" in tables.sections["multistage"]:
        show_multistage(Multistage(tables.sections["multistage"]))
    if tables.sections["paper"]:
        show_paper(tables)
    practice, studies = ending_practice(stopping, None), (stopping.run[name] for name in ("log", "simulated"))
    against = [contrast(study["against"]["both"]) for study in studies if study["against"]["both"]]
    print(practice.headline, *practice.details, *against, sep="\n  ", flush=True)


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        show(folder)
