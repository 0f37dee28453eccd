"""Charts of a release. Each function draws on the axes that it is given."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from uats_pipeline.reports.drawing import GREY


def error_by_length(axes: Axes, lengths: pd.DataFrame, column: str, label: str, released: float) -> None:
    axes.plot(lengths["questions"], lengths[column])
    axes.axvline(released, color=GREY, linestyle="--", linewidth=1, label="The released test")
    axes.set(xlabel="Questions asked", ylabel=label, xlim=(0, None), ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.legend()


def exposure_by_rank(axes: Axes, exposure: pd.Series, cap: float | None) -> None:
    axes.stairs(np.sort(exposure)[::-1], np.arange(len(exposure) + 1), fill=True)
    if cap:
        axes.axhline(cap, color=GREY, linestyle="--", linewidth=1, label="The cap")
        axes.legend()
    axes.set(xlabel="Items that were asked, the most used first", ylabel="Share of students", xlim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
