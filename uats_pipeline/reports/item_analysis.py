"""The item analysis for a spreadsheet, and in plain words. It loads no torch."""

import math

import pandas as pd

from uats_pipeline.errors import listed
from uats_pipeline.review.groups import LEAST_FOR_MODEL

_FLAG_WORDS = {
    "miskeyed": "Abler students do worse on these, so check their keys",
    "weak": "These tell little of ability",
    "misfitting": "These stray from their fitted curves",
    "dif": "These work differently between groups",
}
_FIRST = ["item_id", "responses", "max_score", "proportion_correct", "omitted", "item_rest", "item_rest_low"]
_FIRST += ["item_rest_high", "median_seconds", "likely_key", "infit", "outfit"]


def item_sheet(items: pd.DataFrame) -> pd.DataFrame:
    """`bank_review` in the order of the items' numbers, with the classical figures first."""
    table = items[[*_FIRST, *items.columns.drop(_FIRST)]].assign(skills=items["skills"].map("; ".join).astype(str))
    return in_number_order(table)


def in_number_order(table: pd.DataFrame) -> pd.DataFrame:
    """By `item_id`, so that Q2 comes before Q10."""
    return table.sort_values("item_id", key=lambda ids: ids.str.replace(r"\d+", lambda n: n[0].zfill(20), regex=True))


def describe_test(test: pd.Series) -> list[str]:
    """From the row of `test_statistics`."""
    lines = []
    if not math.isnan(test["mean_marks"]):
        lines.append(
            f"The mean total is {test['mean_marks']:.1f} of {test['max_marks']:g} marks, "
            f"with a standard deviation of {test['sd_marks']:.1f}."
        )
    if not math.isnan(test["alpha"]):
        lines.append(
            f"Cronbach's alpha is {test['alpha']:z.2f} (95% interval {test['alpha_low']:z.2f} to "
            f"{test['alpha_high']:z.2f}), so a total has a standard error of {test['standard_error_marks']:.1f} marks."
        )
    if test["students"] < LEAST_FOR_MODEL:
        return [
            *lines,
            f"With fewer than {LEAST_FOR_MODEL} students, each item's figures are rough, and dimensions, dependence "
            "between items and person fit are not judged.",
        ]
    lines.append(f"The marginal reliability of ability is {test['marginal_reliability']:.2f}.")
    if test["dimensions"] == 1:
        lines.append("No second dimension stands out from noise.")
    elif test["dimensions"] > 1:
        lines.append(f"At least {test['dimensions']:.0f} dimensions stand out from noise.")
    return lines


def describe_items(items: pd.DataFrame, pairs: pd.DataFrame) -> list[str]:
    """What needs attention, from `bank_review` and `item_pairs`."""
    lines = [
        f"{words}: {listed(ids)}."
        for flag, words in _FLAG_WORDS.items()
        if len(ids := items["item_id"][items[flag].fillna(False)])
    ]
    if len(keys := items.dropna(subset="likely_key")):
        found = (f"{item.likely_key} for {item.item_id}" for item in keys.itertuples())
        lines.append(f"The likely key, which abler students chose, is {listed(found)}.")
    if len(pairs := pairs[pairs["dependent"]]):
        lines.append(f"These depend on each other: {listed(pairs['item_id'] + ' and ' + pairs['other_item_id'])}.")
    return lines
