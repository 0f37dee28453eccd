"""The blueprints of TestDesign's example banks in our settings, and a checker that shares no code with the product."""

from itertools import groupby

import pandas as pd


def _counts(column, bounds):
    return [{"where": {column: values}, "min": low, "max": high} for values, low, high in bounds]


SCIENCE = {
    "content": [
        {"each": "LEVEL", "min": 10, "max": 10},
        *_counts("STANDARD", [(1, 17, 20), ([2, 4], 6, 8), (3, 2, 4)]),
        *_counts(
            "OBJECTIVE",
            [
                ("1A", 2, 3),
                (["1B", "1C", "1I", "1G"], 5, 6),
                (["1D", "1F"], 5, 6),
                (["1E", "1J", "1K"], 3, 4),
                ("1H", 1, 1),
                ("2A", 2, 2),
                (["2B", "2C", "2D"], 1, 1),
                (["4A", "4D"], 1, 1),
                (["4B", "4E"], 1, 1),
                (["4C", "4F"], 1, 1),
                (["3A", "3D"], 3, 3),
                (["3B", "3E"], 2, 3),
                (["3C", "3F"], 0, 3),
            ],
        ),
        {"where": {"STANDARD": 1, "DOK": {"min": 2}}, "min": 7},
        {"where": {"STANDARD": [2, 4], "DOK": {"min": 3}}, "min": 2},
        {"where": {"STANDARD": 3, "DOK": {"min": 3}}, "min": 2},
        *_counts("TYPE", [("DRAG", 2, 4), ("EQTN", 12, 15), ("FILL", 1, 2), ("GRAPH", 1, 3), ("HOTS", 1, 3)]),
        *_counts("TYPE", [("MATCH", 2, 4), ("SRMU", 1, 2), ("SRSI", 5, 8)]),
        {"where": {"item_id": ["SC00001", "SC00002"]}, "max": 1},
    ],
    "order": "LEVEL",
    "include": ["SC00003", "SC00004"],
    "exclude": [{"PTBIS": {"below": 0.15}}],
    "all_or_none": [["SC00005", "SC00006"]],
}
READING = {
    "content": [
        {"each": "CONTENT", "min": 15, "max": 15},
        {"each": "SUBCONTENT", "min": 1, "max": 3},
        *_counts("SUBCONTENT", [([first, first + 7], 3, 5) for first in range(1, 8)]),
        {"where": {"TYPE": "CR"}, "each": "CONTENT", "min": 1, "max": 1},
        {"where": {"TYPE": "MC"}, "min": 28, "max": 28},
        {"where": {"DOK": {"min": 2}}, "min": 15},
    ],
    "sets": {"by": "STID", "min": 6, "max": 6, "min_items": 4, "max_items": 6},
}
_HOLDS = {"min": float.__ge__, "max": float.__le__, "above": float.__gt__, "below": float.__lt__}


def meets(row, where):
    def holds(cell, wanted):
        if isinstance(wanted, dict):
            return all(_HOLDS[key](float(cell), float(limit)) for key, limit in wanted.items())
        return cell in (wanted if isinstance(wanted, list) else [wanted])

    return all(holds(row[column], wanted) for column, wanted in where.items())


class Checker:
    """`items` has an `item_id` and the attributes, and `blueprint` is as a dataset's file gives it."""

    def __init__(self, items, blueprint):
        self.rows, self.blueprint = {row["item_id"]: row for row in items.to_dict("records")}, blueprint
        self.bounds = []
        for bound in blueprint.get("content", []):
            rows = [row for row in self.rows.values() if meets(row, bound.get("where", {}))]
            for value in {row[bound["each"]] for row in rows} if "each" in bound else [None]:
                counted = [row for row in rows if value is None or row[bound["each"]] == value]
                self.bounds.append((bound, {row["item_id"]: row.get(bound.get("sum"), 1) for row in counted}))

    def faults(self, ids):
        """Of one test, whose items are in the order asked."""
        blueprint, rows, found = self.blueprint, [self.rows[each] for each in ids], []
        sets = blueprint.get("sets")
        found += ["a repeat"] * (len(set(ids)) < len(ids))
        for bound, weights in self.bounds:
            total = sum(weights.get(each, 0) for each in ids)
            if bound.get("count") == "sets":
                total = len({self.rows[each][sets["by"]] for each in ids if each in weights} - {""})
            found += [bound] * (not bound.get("min", -1e9) - 1e-6 <= total <= bound.get("max", 1e9) + 1e-6)
        found += [f"{each} is missing" for each in blueprint.get("include", []) if each not in ids]
        for where in blueprint.get("exclude", []):
            found += [where for row in rows if meets(row, where if isinstance(where, dict) else {"item_id": where})]
        found += [group for group in blueprint.get("all_or_none", []) if 0 < len(set(group) & set(ids)) < len(group)]
        found += ["enemies" for row in rows if set(row.get("enemies", [])) & set(ids)]
        if "order" in blueprint:
            values = [row[blueprint["order"]] for row in rows]
            found += ["out of order"] * (values != sorted(values))
        if sets:
            runs = [(name, len(list(run))) for name, run in groupby(row[sets["by"]] for row in rows) if name != ""]
            found += ["a set is split"] * (len(dict(runs)) < len(runs))
            found += ["the number of sets"] * (not sets.get("min", 0) <= len(runs) <= sets.get("max", 1e9))
            found += [name for name, size in runs if not sets.get("min_items", 1) <= size <= sets.get("max_items", 1e9)]
        return found

    def broken_tests(self, traces):
        return sum(bool(self.faults(ids)) for ids in traces.groupby("test")["item_id"].agg(list))


def real_bank(folder):
    """The bank, its blueprint and a checker."""
    from uats_pipeline import read_bank

    blueprint = SCIENCE if "science" in folder.name else READING
    checker = Checker(pd.read_csv(folder / "items.csv").rename(columns={"ID": "item_id"}), blueprint)
    return read_bank(folder / "parameters.csv", items=folder / "items.csv"), blueprint, checker


def settings_of(blueprint, **more):
    from uats_pipeline import ConstraintSettings

    return ConstraintSettings.of_record({"content": []} | blueprint | more)
