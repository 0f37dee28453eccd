"""Charts of a bank's items. Each function draws on the axes that it is given."""

import pandas as pd
from matplotlib.axes import Axes

from uats_pipeline.reports.drawing import GREY

_MOST_POINTS = 1000


def item_parameters(axes: Axes, parameters: pd.DataFrame) -> None:
    shown = parameters.iloc[:: -(-len(parameters) // _MOST_POINTS)]
    axes.plot(shown["difficulty"].clip(-6, 6), shown["discrimination"], ".", alpha=0.45)
    axes.set(xlabel="Difficulty", ylabel="Discrimination")


def information_and_ability(axes: Axes, scale: pd.DataFrame) -> None:
    height = scale["information"].max() / scale["density"].max()
    axes.fill_between(scale["ability"], scale["density"] * height, color=GREY, alpha=0.25, label="Students (scaled)")
    axes.plot(scale["ability"], scale["information"], label="Information")
    axes.set(xlabel="Ability", ylabel="Test information", xlim=(-4, 4), ylim=(0, None))
    axes.legend()
