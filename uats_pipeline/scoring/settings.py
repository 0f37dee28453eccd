"""How scores are reported. This module loads no torch, so that a dataset's file can be checked quickly."""

import re
from dataclasses import dataclass

import numpy as np

from uats_pipeline.errors import UatsError

_PASS_MARK = re.compile(r"(\d+(?:\.\d+)?)\s*(%?)")


@dataclass(frozen=True)
class Scale:
    """A score is ``mean + sd * ability``, held within `min` and `max`."""

    mean: float
    sd: float
    min: float | None = None
    max: float | None = None

    def __post_init__(self) -> None:
        is_inside = (self.min is None or self.min < self.mean) and (self.max is None or self.mean < self.max)
        if self.sd <= 0 or not is_inside:
            raise UatsError("a scale needs an sd above 0, and a mean between its min and its max.")

    def __call__[Scores: (float, np.ndarray)](self, ability: Scores) -> Scores:
        score = self.mean + self.sd * ability
        return score if self.min is None and self.max is None else np.clip(score, self.min, self.max)


@dataclass(frozen=True)
class LengthTarget:
    """The released CAT is the shortest that meets all of the first three, or else the longest within `minutes`."""

    score_error: float | None = None
    reliability: float | None = None
    agreement: float | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        if not all(0 < share < 1 for share in (self.reliability, self.agreement) if share is not None):
            raise UatsError("reliability and agreement are shares, between 0 and 1.")
        if not all(value > 0 for value in (self.score_error, self.minutes) if value is not None):
            raise UatsError("score_error and minutes must be above 0.")


def checked_pass_mark(written: object) -> float | str | None:
    """A number of marks, or text that ends in a percent sign."""
    if written is None:
        return None
    if not (found := _PASS_MARK.fullmatch(str(written).strip())) or not float(found[1]):
        raise ValueError(
            f"{written!r} is not a pass mark. Give marks of the full form, such as 48, or a share, as 60%."
        )
    number = float(found[1])
    if found[2] and number > 100:
        raise ValueError("a percentage cannot be above 100.")
    if not found[2] and number < 1:
        raise ValueError(f"{number:g} would be less than one mark. For a share of the marks, write {number:.0%}.")
    return f"{number:g}%" if found[2] else number


def marks_to_pass(pass_mark: float | str, max_marks: float) -> float:
    marks = round(float(pass_mark[:-1]) / 100 * max_marks, 6) if isinstance(pass_mark, str) else pass_mark
    if marks > max_marks:
        raise UatsError(
            f"pass_mark is {marks:g}, and the full form has only {max_marks:g} marks. For a percentage, write "
            f"{marks:g}%."
        )
    return marks
