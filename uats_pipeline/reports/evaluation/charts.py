"""What the evaluation's charts show. Each function draws on the axes that it is given."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from uats_pipeline.evaluation.methods import RECOMMENDED, Method
from uats_pipeline.reports.drawing import COLOURS, GREY
from uats_pipeline.reports.evaluation.tables import EvaluationTables
from uats_pipeline.reports.wording import METRIC_NAMES, PERCENTAGES, method_name
from uats_pipeline.training.registry import UNTRAINED

_LINE_STYLES = {"random": ":", "fisher": "--", "uats": "-"}


def length_curves(axes: Axes, tables: EvaluationTables, metric: str, baseline: Method | None = None) -> None:
    """A metric over test length or, with a baseline, the difference from it. Colour is model; dashes, selector."""
    scale = 100 if metric in PERCENTAGES else 1
    models = tables.run["settings"]["models"]
    others = [name for name in tables.run["settings"]["selectors"] if name not in _LINE_STYLES]
    for method in tables.methods:
        if method == baseline or method.selector.endswith(UNTRAINED):
            continue
        curve = tables.curve(method, metric, baseline) * scale
        colour = "black" if method == RECOMMENDED else COLOURS[models.index(method.model)]
        # Any other selector gets a long dash, followed by a number of dots of its own.
        dots = others.index(method.selector) + 1 if method.selector in others else 0
        style = (0, (6, 1.5, *(1, 1.5) * dots)) if dots else _LINE_STYLES.get(method.selector, "-")
        width, layer = (2.6, 1.9) if method == RECOMMENDED else (1.3, 2)
        axes.plot(
            curve["value"], color=colour, linestyle=style, linewidth=width, zorder=layer, label=method_name(method)
        )
        if baseline and method == RECOMMENDED:
            axes.fill_between(curve.index, curve["low"], curve["high"], color=GREY, alpha=0.25, linewidth=0)
    if baseline:
        axes.axhline(0, color="black", linewidth=0.8)
    name = METRIC_NAMES[metric]
    axes.set(xlabel="Questions asked", ylabel=f"{name} less {method_name(baseline)}'s" if baseline else name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.legend(ncols=2, fontsize=8)


def training_curves(axes: Axes, history: pd.DataFrame, column: str) -> None:
    """Each fold's loss as a change from its first value, with a dot at the chosen epoch."""
    for fold, rows in history.dropna(subset=column).groupby("fold"):
        change = 1000 * (rows[column] - rows[column].iloc[0])
        (line,) = axes.plot(rows["epoch"], change, linewidth=1.2, label=f"Fold {fold}")
        axes.plot(rows["epoch"][rows["chosen"]], change[rows["chosen"]], "o", color=line.get_color())
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xlabel="Epoch", ylabel=f"Change in {column.replace('_', ' ')}, thousandths")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if history[column].notna().any():
        axes.legend(ncols=2)


def decision_sweeps(axes: Axes, sweeps: pd.DataFrame, savings: pd.DataFrame) -> None:
    names = {"recommended": "Recommended", "at_estimate": "Fisher", "at_cut": "Information at the cut"}
    for test, rows in sweeps.groupby("test", sort=False):
        colour = "black" if test == "recommended" else None
        axes.plot(rows["questions"], 100 * rows["agreement"], "o-", markersize=3, color=colour, label=names[test])
    for agreement in savings["agreement"][:1]:
        axes.axhline(100 * agreement, color=GREY, linestyle="--", linewidth=1, label="The standard fixed test")
    axes.set(xlabel="Mean questions", ylabel="Agreement with the full form, %", xlim=(0, None))
    axes.legend(fontsize=8)


def pass_calibration(axes: Axes, bins: pd.DataFrame) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    axes.plot(bins["pass_probability"], bins["passes"], "o-", color="black", markersize=4, linewidth=1)
    axes.set(xlabel="Probability of passing", ylabel="Share who passed the full form")


def reliability_diagram(axes: Axes, bins: pd.DataFrame) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    for method, rows in bins.groupby(list(Method._fields)):
        colour = "black" if method == RECOMMENDED else COLOURS[0]
        axes.plot(
            rows["predicted"],
            rows["observed"],
            "o-",
            color=colour,
            markersize=4,
            linewidth=1,
            label=method_name(method),
        )
    axes.set(xlabel="Predicted share of the marks", ylabel="Share earned")
    axes.legend()
