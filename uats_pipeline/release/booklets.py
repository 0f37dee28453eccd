"""A release's panels and forms as a test centre uses them: what to print, and where to send each student next."""

from collections import defaultdict

import numpy as np
import pandas as pd

from uats_pipeline.release.release import Release


def booklet_tables(release: Release) -> dict[str, pd.DataFrame]:
    """Any `modules`, `cuts` and `raw_scores`, with each design's name as the `test`."""
    parts = defaultdict(list)
    for design, panels in release.panels.items():
        parts["modules"].append(_modules(release, design).assign(test=design))
        name, table = ("cuts", _cuts(release, design)) if panels.scores is None else ("raw_scores", panels.scores)
        parts[name].append(table.assign(test=design))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}


def _modules(release: Release, design: str) -> pd.DataFrame:
    """One row per item in a module: `panel`, `stage`, `module`, `position` and `item_id`."""
    keys = ["panel", "stage", "module"]
    table = release.panels[design].modules.sort_values(keys, kind="stable", ignore_index=True)
    return table.assign(position=table.groupby(keys).cumcount() + 1)[[*keys, "position", "item_id"]]


def _cuts(release: Release, design: str) -> pd.DataFrame:
    """One row per route and next module, without those that no student can reach.

    A student goes to the module if their standing is at least `from` and below `below`. Their standing is what
    `routed_by` names: their ability, or their marks so far. An empty limit is no limit.
    """
    panels = release.panels[design]
    by_marks, cuts = panels.routing != "ability", panels.cuts.sort_values(["panel", "stage", "route", "module"])
    start = cuts["score_from" if by_marks else "ability_from"].astype(float).mask(cuts["module"] == 1, -np.inf)
    table = cuts[["panel", "route", "stage", "module"]].assign(routed_by="marks" if by_marks else "ability")
    table["from"] = start
    table["below"] = start.groupby([cuts["panel"], cuts["route"]]).shift(-1).fillna(np.inf)
    is_open = _within_reach(release, design, table) if by_marks else table["from"] < table["below"]
    return table[is_open].replace([-np.inf, np.inf], np.nan).reset_index(drop=True)


def _within_reach(release: Release, design: str, cuts: pd.DataFrame) -> list[bool]:
    """Follows the least and the most marks that a student can have along each route."""
    modules = release.panels[design].modules
    worth = modules["item_id"].map(dict(zip(release.item_ids, release.bank.marks_worth, strict=True)))
    maxima = worth.groupby([modules["panel"], modules["stage"], modules["module"]]).sum()
    reach = {(panel, str(module)): (0.0, most) for (panel, stage, module), most in maxima.items() if stage == 1}
    flags = []
    for panel, route, stage, module, _, start, end in cuts.to_numpy():
        least, most = reach.get((panel, route), (np.inf, -np.inf))
        flags.append(max(least, start) <= most and max(least, start) < end)
        if flags[-1]:
            highest = min(most, end - 1) if (worth % 1 == 0).all() else min(most, end)
            reach[panel, f"{route}-{module}"] = max(least, start), highest + maxima[panel, stage, module]
    return flags
