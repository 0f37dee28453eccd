"""Mixed-integer programmes whose constraints have names, so that an impossible one can say what conflicts."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, OptimizeResult, milp

from uats_pipeline.errors import UatsError

INFEASIBLE = 2
_NODES_TO_FIND_A_CONFLICT = 200
_MOST_SECONDS = 300


class InfeasibleError(UatsError):
    """No test meets all the constraints. The message names those that conflict."""


@dataclass(frozen=True)
class _Rows:
    name: str | None
    row: np.ndarray
    column: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass
class Programme:
    """Variables are non-negative. Nodes bound the search, so that it repeats. The limit on seconds is a last resort."""

    _upper: list[float] = field(default_factory=list)
    _is_integer: list[bool] = field(default_factory=list)
    _rows: list[_Rows] = field(default_factory=list)

    def variables(self, count: int | np.integer, upper: float = 1.0, *, integer: bool = False) -> np.ndarray:
        self._upper += [upper] * int(count)
        self._is_integer += [integer] * int(count)
        return np.arange(len(self._upper) - count, len(self._upper))

    def require(
        self,
        name: str | None,
        row: ArrayLike,
        column: ArrayLike,
        value: ArrayLike = 1.0,
        *,
        low: float = -np.inf,
        high: float = np.inf,
    ) -> None:
        """Bound the sum of `value` x variable in each row. Rows with no name are never blamed for a conflict."""
        rows, columns, values = (part.ravel() for part in np.broadcast_arrays(row, column, value))
        count = int(np.asarray(row).max(initial=-1)) + 1
        self._rows.append(_Rows(name, rows, columns, values, np.full(count, low), np.full(count, high)))

    def maximise(
        self,
        columns: ArrayLike,
        values: ArrayLike,
        *,
        gap: float,
        nodes: int,
        without: Collection[str] = (),
        is_relaxed: bool = False,
    ) -> OptimizeResult:
        """If it `is_relaxed`, no variable need be a whole number."""
        cost = np.zeros(len(self._upper))
        cost[np.asarray(columns, dtype=int)] = -np.asarray(values)
        constraints = [
            LinearConstraint(
                sparse.csr_array((rows.value.astype(float), (rows.row, rows.column)), (len(rows.low), len(cost))),
                rows.low,
                rows.high,
            )
            for rows in self._rows
            if len(rows.low) and rows.name not in without
        ]
        options = {"mip_rel_gap": gap, "node_limit": nodes, "time_limit": _MOST_SECONDS}
        return milp(
            cost,
            integrality=None if is_relaxed else self._is_integer,
            bounds=Bounds(0, self._upper),
            constraints=constraints,
            options=options,
        )

    def is_ruled_out(self, without: Collection[str] = (), *, is_relaxed: bool) -> bool:
        result = self.maximise([], [], gap=1.0, nodes=_NODES_TO_FIND_A_CONFLICT, without=without, is_relaxed=is_relaxed)
        return result.status == INFEASIBLE

    def conflict(self) -> list[str]:
        """Names that cannot all hold, of which none can be spared. Halves are dropped at once where they can be.

        A conflict that fractions of items cannot resolve either is sought among fractions, which is far quicker.
        """
        names = list(dict.fromkeys(rows.name for rows in self._rows if rows.name))
        is_relaxed, dropped, waiting = self.is_ruled_out(is_relaxed=True), list[str](), [names]
        while waiting:
            some = waiting.pop()
            if self.is_ruled_out([*dropped, *some], is_relaxed=is_relaxed):
                dropped += some
            elif len(some) > 1:
                waiting += [some[: len(some) // 2], some[len(some) // 2 :]]
        return [name for name in names if name not in dropped]
