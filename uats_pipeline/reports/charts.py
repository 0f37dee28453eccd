"""What the evaluation's charts show. Each function draws on the axes that it is given."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from uats_pipeline.evaluation.comparison import Method
from uats_pipeline.reports.drawing import COLOURS, GREY
from uats_pipeline.reports.tables import EvaluationTables
from uats_pipeline.reports.wording import METRIC_NAMES, PERCENTAGES, method_name
from uats_pipeline.training.registry import UNTRAINED

_MOST_POINTS = 2000


def length_curves(
    axes: Axes, tables: EvaluationTables, methods: list[Method], metric: str, baseline: Method | None = None
) -> None:
    """A metric over test length or, with a baseline, the difference from it and its interval."""
    scale = 100 if metric in PERCENTAGES else 1
    coloured = [method for method in methods if method.selector != "random" and not method.selector.endswith(UNTRAINED)]
    for method in (method for method in methods if method != baseline):
        curve = tables.curve(method, metric, baseline) * scale
        trained = method._replace(selector=method.selector.removesuffix(UNTRAINED))
        colour = COLOURS[coloured.index(trained) % len(COLOURS)] if trained in coloured else GREY
        style = "-" if method == trained else (0, (2, 3))
        axes.plot(curve.index, curve["value"], color=colour, linestyle=style, label=method_name(method))
        if baseline:
            axes.fill_between(curve.index, curve["low"], curve["high"], color=colour, alpha=0.15, linewidth=0)
    if baseline:
        axes.axhline(0, color="black", linewidth=0.8)
    name = METRIC_NAMES[metric]
    axes.set(xlabel="Questions asked", ylabel=f"{name} less {method_name(baseline)}'s" if baseline else name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.legend()


def training_curves(axes: Axes, history: pd.DataFrame, column: str) -> None:
    """Each fold's loss as a change from its first value, with a dot at the chosen epoch."""
    for fold, rows in history.dropna(subset=column).groupby("fold"):
        change = rows[column] - rows[column].iloc[0]
        (line,) = axes.plot(rows["epoch"], change, linewidth=1.2, label=f"Fold {fold}")
        axes.plot(rows["epoch"][rows["chosen"]], change[rows["chosen"]], "o", color=line.get_color())
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xlabel="Epoch", ylabel=f"Change in {column.replace('_', ' ')}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.tick_params(axis="y", labelsize=8)
    if history[column].notna().any():
        axes.legend(ncols=2)


def item_parameters(axes: Axes, parameters: pd.DataFrame) -> None:
    shown = parameters.iloc[:: -(-len(parameters) // _MOST_POINTS)]
    axes.plot(shown["difficulty"].clip(-6, 6), shown["discrimination"], ".", alpha=0.5)
    axes.set(xlabel="Difficulty", ylabel="Discrimination")
