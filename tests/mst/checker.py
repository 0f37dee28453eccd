"""Checks a panel by walking every route. It shares no code with the solver."""

from collections import Counter
from itertools import chain, product


def faults(modules, items, *, widths, length, uses=1, per_route=(), per_module=(), seconds=None, time_limit=None):
    """`modules` maps (panel, stage, module) to ids, and `items` an id to its row. A bound is (skill, low, high)."""

    def outside(ids, bounds):
        return [
            skill for skill, low, high in bounds if not low <= sum(skill in items[i]["skills"] for i in ids) <= high
        ]

    found = [f"{item} is overused" for item, count in Counter(chain(*modules.values())).items() if count > uses]
    for place, ids in modules.items():
        found += [f"{place} has {len(ids)} items"] * (len(set(ids)) != length)
        found += [f"{place} breaks {skill}" for skill in outside(ids, per_module)]
        found += [f"{place} is too slow"] * bool(time_limit and sum(seconds[i] for i in ids) > time_limit + 1e-6)
    for panel, route in product({place[0] for place in modules}, product(*(range(1, width + 1) for width in widths))):
        ids = [item for stage, module in enumerate(route, 1) for item in modules[panel, stage, module]]
        found += [f"{route} repeats an item"] * (len(set(ids)) != len(ids))
        found += [f"{route} has enemies" for item in ids if set(items[item].get("enemies", [])) & set(ids)]
        found += [f"{route} breaks {skill}" for skill in outside(ids, per_route)]
    return found


def as_lists(table):
    return {place: rows["item_id"].tolist() for place, rows in table.groupby(["panel", "stage", "module"])}
