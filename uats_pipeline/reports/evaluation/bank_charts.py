"""Charts of a bank's items. Each function draws on the axes that it is given."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import expit

from uats_pipeline.reports.drawing import COLOURS, GREY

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


def characteristic_curve(axes: Axes, item: pd.Series, bands: pd.DataFrame) -> None:
    if pd.notna(item.get("step_1")):
        axes.plot(bands["ability"], bands["expected"])
    else:
        ability = np.linspace(-3, 3, 41)
        axes.plot(ability, expit(item["discrimination"] * (ability - item["difficulty"])))
    axes.scatter(
        bands["ability"], bands["observed"], s=8 + 50 * bands["attempts"] / bands["attempts"].max(), color=COLOURS[1]
    )
    axes.set(
        xlabel="Ability",
        ylabel="Share of marks",
        xlim=(-3, 3),
        ylim=(-0.04, 1.04),
        xticks=[-2, 0, 2],
        yticks=[0, 0.5, 1],
    )
