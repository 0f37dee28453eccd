"""Conditions on items' attributes. They are data, and are never evaluated as code."""

import math
import operator
from typing import Any

import numpy as np
import pandas as pd

from uats_pipeline.errors import UatsError, listed, suggest
from uats_pipeline.ingest.layouts.names import best_columns

type Where = dict[str, Any]
_COMPARISONS = {
    "min": (operator.ge, "at least"),
    "above": (operator.gt, "above"),
    "max": (operator.le, "at most"),
    "below": (operator.lt, "below"),
}


def require_condition(where: Where) -> None:
    for column, wanted in where.items():
        if isinstance(wanted, dict):
            is_sound = set(wanted) <= set(_COMPARISONS) and all(math.isfinite(_limit(each)) for each in wanted.values())
        else:
            is_sound = all(isinstance(each, str | int | float | np.number) for each in _values(wanted))
        if not is_sound or (isinstance(wanted, dict | list | tuple) and not wanted):
            raise UatsError(
                f"the condition on {column} is {wanted!r:.60}. Give a value, a list of values, or a range of numbers "
                f"with any of {listed(_COMPARISONS)}."
            )


def describe(where: Where) -> str:
    def part(column: str, wanted: Any) -> str:
        if isinstance(wanted, dict):
            return " ".join([column, " and ".join(f"{_COMPARISONS[key][1]} {_limit(wanted[key]):g}" for key in wanted)])
        shown = [f"'{each}'" if isinstance(each, str) else str(each) for each in _values(wanted)]
        values = " or ".join(filter(None, [listed(shown[:-1]), shown[-1]]))
        return f"{ {'skills': 'skill', 'item_id': 'item'}.get(column, column) } {values}"

    return " and ".join(part(*each) for each in where.items())


def column_named(name: str, columns: pd.Index) -> str | None:
    known = {_plain(column): column for column in columns}
    # The reader of an item table renames a column such as `topic` or `question`.
    renamed = (
        "skills"
        if best_columns("skill", [name])
        else "item_id"
        if best_columns("item", [name]) or _plain(name) == "id"
        else ""
    )
    return known.get(_plain(name)) or known.get(renamed)


class Attributes:
    """An item table. Its cells are text, in which case does not matter and `3` is `3.0`; but ids are exact."""

    def __init__(self, items: pd.DataFrame) -> None:
        self._items, self._read = items.reset_index(drop=True), dict[str, pd.Series]()

    def __len__(self) -> int:
        return len(self._items)

    def meet(self, where: Where) -> np.ndarray:
        is_met = np.ones(len(self), dtype=bool)
        for column, wanted in where.items():
            if isinstance(wanted, dict):
                numbers = self.numbers(column)
                is_met &= np.all([_COMPARISONS[key][0](numbers, _limit(wanted[key])) for key in wanted], axis=0)
            else:
                cells = self.cells(column)
                is_met &= np.bincount(cells.index[cells.isin(self._keys(column, wanted))], minlength=len(self)) > 0
        return is_met

    def require_values(self, where: Where) -> None:
        """So that a mistyped value is not taken for one that no item happens to have."""
        for column, wanted in where.items():
            values = [] if isinstance(wanted, dict) else _values(wanted)
            known = set(self.cells(column))
            for value, key in zip(values, self._keys(column, values), strict=True):
                if key not in known:
                    hint = suggest(str(value), sorted(set(self._filled(column)))) if known else "Give an item table."
                    raise UatsError(f"A constraint names {describe({column: value})}, which no item has. {hint}")

    def cells(self, name: str) -> pd.Series:
        """The filled ones in their one spelling, indexed by item. An item may have several, as it has skills."""
        if name not in self._read:
            filled = self._filled(name)
            distinct = filled.unique().tolist()
            self._read[name] = filled.map(dict(zip(distinct, self._keys(name, distinct), strict=True)))
        return self._read[name]

    def values(self, name: str) -> list[str]:
        """The distinct ones as they are written, in ascending order."""
        firsts = self._filled(name)[~self.cells(name).duplicated().to_numpy()]
        return sorted(firsts, key=lambda text: (math.isnan(_number(text)), np.nan_to_num(_number(text)), _plain(text)))

    def positions(self, name: str) -> np.ndarray:
        """Each item's place among `values`, or their number if its cell is empty."""
        values, cells = self.values(name), self.cells(name)
        if not cells.index.is_unique:
            raise UatsError(f"A constraint needs one value of {name} for each item, and some items have several.")
        places = np.full(len(self), len(values))
        places[cells.index] = pd.Index(self._keys(name, values)).get_indexer(cells)
        return places

    def numbers(self, name: str) -> np.ndarray:
        """NaN where the cell is empty."""
        filled, numbers = self._filled(name), np.full(len(self), np.nan)
        numbers[filled.index] = filled.map(_number).to_numpy(float)
        for item in filled.index[np.isnan(numbers[filled.index])]:
            item_id, cell = self._items["item_id"][item], filled[[item]].iloc[0]
            raise UatsError(f"A constraint takes {name} as a number, and item '{item_id}' has {cell!r:.40}.")
        return numbers

    def _filled(self, name: str) -> pd.Series:
        if not (column := column_named(name, self._items.columns)):
            hint = suggest(name, self._items.columns)
            raise UatsError(f"A constraint names the attribute '{name}', which is no column of the item table. {hint}")
        cells = self._items[column].explode().dropna().astype(str)
        return cells if column == "item_id" else cells[~cells.isin(["", "NA"])]

    def _keys(self, name: str, wanted: Any) -> list[str]:
        if column_named(name, self._items.columns) == "item_id":
            return [str(each) for each in _values(wanted)]
        return [_key(str(each)) for each in _values(wanted)]


def _values(wanted: Any) -> list[Any]:
    return list(wanted) if isinstance(wanted, list | tuple) else [wanted]


def _limit(value: Any) -> float:
    """A dataset's file gives numbers as text. NaN for anything else."""
    return _number(str(value))


def _number(text: str) -> float:
    try:
        return float(text.replace(",", ".")) if text[-1:].isdigit() and "_" not in text else math.nan
    except ValueError:
        return math.nan


def _key(text: str) -> str:
    # Not every trailing zero: the standards 1.1 and 1.10 differ.
    return _plain(text).removesuffix(".0")


def _plain(text: object) -> str:
    return str(text).strip().casefold()
