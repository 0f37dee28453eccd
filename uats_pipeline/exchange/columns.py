"""A table of item parameters as text, whose columns are claimed one by one. The rest are the items' attributes."""

import re

import numpy as np
import pandas as pd

from uats_pipeline.errors import UatsError, listed
from uats_pipeline.ingest.cleaning.cells import BLANKS, folded, number
from uats_pipeline.ingest.layouts.names import plain


class ParameterColumns:
    """`cells` is indexed by row number. A name is matched in any case and without its punctuation."""

    def __init__(self, name: str, cells: pd.DataFrame) -> None:
        self.name, self.cells = name, cells
        # R writes `items.a1` for a data frame of mirt's coefficients.
        self._unclaimed = {column: plain(column).removeprefix("items") or plain(column) for column in cells}

    def __len__(self) -> int:
        return len(self.cells)

    def find(self, pattern: str) -> list[str]:
        """The unclaimed columns that match, in the order of any numbers that end their names."""
        found = [column for column, name in self._unclaimed.items() if re.fullmatch(pattern, name)]
        return sorted(found, key=lambda column: int(re.sub(r"^.*?(\d*)$", r"0\1", self._unclaimed[column])))

    def text(self, pattern: str) -> pd.Series | None:
        columns = self._claim(pattern)
        if len(columns) > 1:
            raise UatsError(f"{self.name}: the columns {listed(columns)} mean the same. Keep one.")
        return self.cells[columns[0]] if columns else None

    def one(self, pattern: str) -> np.ndarray:
        """NaN for an empty cell, and throughout if there is no such column."""
        cells = self.text(pattern)
        return np.full(len(self), np.nan) if cells is None else self._numbers(cells)

    def several(self, pattern: str) -> np.ndarray:
        """(items, columns)."""
        return np.array([self._numbers(self.cells[each]) for each in self._claim(pattern)]).reshape(-1, len(self)).T

    def attributes(self, ignored: str) -> pd.DataFrame:
        self._claim(ignored)
        return self.cells[list(self._unclaimed)]

    def refuse(self, is_bad: np.ndarray, fault: str) -> None:
        if is_bad.any():
            raise UatsError(f"{self.name}, row {self.cells.index[is_bad.argmax()]}: {fault}")

    def _claim(self, pattern: str) -> list[str]:
        columns = self.find(pattern)
        for column in columns:
            del self._unclaimed[column]
        return columns

    def _numbers(self, cells: pd.Series) -> np.ndarray:
        values = cells.map(number).to_numpy(float)
        is_bad = ~np.isfinite(values) & ~cells.map(folded).isin(BLANKS).to_numpy()
        self.refuse(is_bad, f"{cells.name} is {cells.iloc[is_bad.argmax()]!r:.40}, which is not a number.")
        return values
