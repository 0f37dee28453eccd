"""Charts of stopping rules. Each function draws on the axes that it is given."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from uats_pipeline.reports.drawing import COLOURS, GREY
from uats_pipeline.reports.stopping.findings import RULE_NAMES

_LABELS = {"mean": "Change of the mean", "kl": "KL divergence", "printed_kl": "Equation 2 as printed"}
_MARKERS = {"confidence": "o", "fixed_length": "s", "in_a_row": "D", "mean": "^", "variance": "v", "kl": "x"}


def paper_figure(axes: Axes, curves: pd.DataFrame, form: str, column: str) -> None:
    rows = curves[curves["form"] == form]
    profiles = list(rows["profile"].unique())
    for (prior, profile), curve in rows.groupby(["prior", "profile"], sort=False):
        values, is_optimistic = curve[column].abs() if form == "mean" else curve[column], prior == "optimistic"
        label = profile.replace("_", "-").capitalize() if is_optimistic else None
        axes.plot(
            curve["question"],
            values,
            "-" if is_optimistic else "--",
            color=COLOURS[profiles.index(profile)],
            linewidth=1.2,
            label=label,
        )
    axes.set(xlabel="Question", ylabel=_LABELS[form])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.legend(fontsize=8)


def length_against_error(axes: Axes, rules: pd.DataFrame, column: str, with_no_questions: float | None = None) -> None:
    for rule, rows in rules[rules["rule"] != "recommended"].groupby("rule", sort=False):
        line = "-" if rule in ("confidence", "fixed_length") else ""
        axes.plot(
            rows["questions"], rows[column], _MARKERS[rule] + line, markersize=4, linewidth=1, label=RULE_NAMES[rule]
        )
    axes.plot(
        rules["questions"].iloc[0],
        rules[column].iloc[0],
        "*",
        color="black",
        markersize=12,
        label=RULE_NAMES["recommended"],
    )
    if with_no_questions is not None:
        axes.axhline(with_no_questions, color=GREY, linestyle="--", linewidth=1, label="No questions")
    if column == "wrong":
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(
        xlabel="Mean questions",
        ylabel="Wrong decisions" if column == "wrong" else "Mean error of the estimate",
        xlim=(0, None),
    )
    axes.margins(y=0.1)
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.35 * (high - low))
    axes.legend(ncols=3, fontsize=7.5, loc="upper center", columnspacing=1)


def variable_length(axes: Axes, rules: pd.DataFrame) -> None:
    fixed = rules.sort_values("questions")
    axes.plot(fixed["questions"], 100 * fixed["auc_at_fixed_length"], color=GREY, linewidth=1, label="Fixed length")
    for rule, rows in rules[rules["rule"] != "fixed_length"].groupby("rule", sort=False):
        axes.plot(rows["questions"], 100 * rows["auc"], "o", markersize=5, label=RULE_NAMES[rule])
    axes.set(xlabel="Mean questions", ylabel="AUC")
    axes.legend(fontsize=8)
