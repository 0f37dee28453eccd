"""Where an existing bank is, and how to read it. This module loads no torch."""

from dataclasses import dataclass
from typing import Literal

from uats_pipeline.errors import UatsError

StepModel = Literal["gpcm", "grm"]


def require_scaling(scaling: float) -> None:
    if scaling not in (1, 1.7, 1.702):
        raise UatsError(f"scaling is {scaling!r}. Use 1 for the logistic metric, or 1.702 (or 1.7) for the normal one.")


@dataclass(frozen=True)
class BankSource:
    """`scaling` and `partial_credit` are as in `read_bank`. With no log, a run simulates this many `students`."""

    source: str
    scaling: float = 1.0
    partial_credit: StepModel | None = None
    students: int = 1000

    def __post_init__(self) -> None:
        require_scaling(self.scaling)
        if not 100 <= self.students <= 100_000:
            raise UatsError("students must be from 100 to 100,000.")
