"""Charts of multistage tests. Each function draws on the axes that it is given."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from uats_pipeline.reports.drawing import COLOURS, GREY
from uats_pipeline.reports.evaluation.multistage import Multistage
from uats_pipeline.reports.wording import METRIC_NAMES, PERCENTAGES, part_name


def panel_diagram(axes: Axes, modules: pd.DataFrame, shares: pd.Series) -> None:
    """Modules by stage and target, joined by lines as wide as the share of students who go that way."""
    targets = modules.groupby(["stage", "module"])["target"].first()
    widths = targets.groupby("stage").size()
    height = {(stage, module): module - (widths[stage] + 1) / 2 for stage, module in targets.index}
    visits, flows = Counter[tuple[int, int]](), Counter[tuple[tuple[int, int], ...]]()
    for route, share in shares.items():
        path = list(enumerate(map(int, route.split("-")), 1))
        visits.update(dict.fromkeys(path, share))
        flows.update(dict.fromkeys(pairwise(path), share))
    for (start, end), share in flows.items():
        axes.plot(
            [start[0], end[0]], [height[start], height[end]], color=COLOURS[0], alpha=0.45, linewidth=0.5 + 22 * share
        )
    for place, target in targets.items():
        label = f"{target:+z.1f}" + (f"\n{visits[place]:.0%}" if len(shares) else "")
        box = {"boxstyle": "round,pad=0.45", "facecolor": "white", "edgecolor": GREY}
        axes.text(place[0], height[place], label, ha="center", va="center", fontsize=9, bbox=box)
    reach = widths.max() / 2
    axes.set(xlabel="Stage", ylabel="Easier to harder", xticks=widths.index, yticks=[])
    axes.set(xlim=(0.6, len(widths) + 0.4), ylim=(-reach, reach))
    axes.grid(False)


def module_information(axes: Axes, curves: pd.DataFrame, cuts: pd.DataFrame) -> None:
    for (stage, module), curve in curves[curves["panel"] == 1].groupby(["stage", "module"]):
        colour, label = COLOURS[(stage - 1) % len(COLOURS)], f"Stage {stage}" if module == 1 else None
        axes.plot(curve["ability"], curve["information"], color=colour, linewidth=1.2, label=label)
    for stage, cut in (
        cuts[(cuts["panel"] == 1) & (cuts["module"] > 1)][["stage", "ability_from"]].drop_duplicates().to_numpy()
    ):
        axes.axvline(cut, color=COLOURS[(int(stage) - 1) % len(COLOURS)], linestyle=":", linewidth=1.2)
    axes.set(xlabel="Ability", ylabel="Module information", xlim=(-3.5, 3.5), ylim=(0, None))
    axes.legend(fontsize=8)


def designs_compared(axes: Axes, multistage: Multistage, source: str, metric: str) -> None:
    rows = multistage.rows(source, metric).query("design != 'all'")
    shapes = multistage.designs.loc[rows["design"].unique()]
    names = [f"{row.stages}\u00d7{row.module_length}" for row in shapes.itertuples()]
    scale = 100 if metric in PERCENTAGES else 1
    for number, (method, own) in enumerate(rows.groupby("method", sort=False)):
        errors = scale * np.abs([own["value"] - own["low"], own["high"] - own["value"]])
        places = np.arange(len(own)) + 0.18 * (number - (rows["method"].nunique() - 1) / 2)
        axes.errorbar(
            places, scale * own["value"], errors, fmt="o", markersize=4, linewidth=1, label=multistage.label(method)
        )
    axes.set_xticks(range(len(names)), names)
    axes.set(xlabel="Stages \u00d7 questions in each", ylabel=METRIC_NAMES[metric], xlim=(-0.6, len(names) - 0.4))
    axes.margins(y=0.3)
    axes.legend(fontsize=8, loc="upper left")


def error_by_size(axes: Axes, sizes: pd.DataFrame) -> None:
    for selector, rows in sizes.groupby("selector"):
        name = part_name(selector) + (", the top M" if selector == "fisher" else "")
        (line,) = axes.plot(rows["size"], rows["value"], "o-", markersize=4, label=name)
        axes.fill_between(rows["size"], rows["low"], rows["high"], color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set(xlabel="Questions in a stage, M", ylabel="Squared error of ability", xticks=sizes["size"].unique())
    axes.legend()
