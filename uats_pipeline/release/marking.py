"""How much a student's answer counts for in one release."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from uats_pipeline.errors import UatsError
from uats_pipeline.ingest.log import ResponseLog, credit_of, is_partial, max_scores, reaches
from uats_pipeline.models.bank import Bank

_LONGEST_OPTION = 1000
_NUMBER = int | float | np.number


class Answer(NamedTuple):
    correct: bool
    score: float | None = None
    option: str | None = None
    seconds: float | None = None

    def saved(self) -> bool | dict[str, Any]:
        given = {name: value for name, value in self._asdict().items() if value is not None}
        return given if len(given) > 1 else self.correct


@dataclass(frozen=True)
class Marking:
    """Attributes:
    maxima: By `item_id`, for live and pretest items.
    credit_needed: If it is set, every answer is right or wrong.
    has_marks: Whether the log of a sitting needs more than `correct`.
    """

    maxima: dict[str, float]
    credit_needed: float | None
    has_marks: bool
    bank: Bank

    @classmethod
    def of(cls, items: pd.DataFrame, credit_needed: float | None, bank: Bank) -> "Marking":
        maxima = max_scores(items)
        has_marks = bool((maxima != 1).any() or bank.has_partial_credit.any())
        return cls(dict(zip(items["item_id"], maxima.tolist(), strict=True)), credit_needed, has_marks, bank)

    def answer(self, item_id: str, correct: Any, score: Any, option: Any, seconds: Any) -> Answer:
        """Check what `Sitting.answer` was given."""
        if (correct is not None or score is None) and not (
            isinstance(correct, _NUMBER | np.bool_) and correct in (0, 1)
        ):
            raise UatsError(f"correct is {correct!r}. It must be True or False, or else give the mark as score.")
        if score is not None:
            maximum = self.maxima[item_id]
            if isinstance(score, bool) or not (isinstance(score, _NUMBER) and 0 <= score <= maximum):
                raise UatsError(f"score is {score!r}, and item '{item_id}' is marked from 0 to {maximum:g}.")
            score, is_correct = float(score), bool(reaches(np.asarray(score / maximum), self.credit_needed))
            if correct is not None and correct != is_correct:
                raise UatsError(f"correct is {bool(correct)}, but the score is {score:g} of {maximum:g}. Give one.")
            correct = is_correct
        if seconds is not None and not (isinstance(seconds, _NUMBER) and 0 <= seconds < math.inf):
            raise UatsError(f"seconds is {seconds!r}. It must be a number, and not negative.")
        if option is not None and len(option := str(option)) > _LONGEST_OPTION:
            raise UatsError(f"option is longer than the limit of {_LONGEST_OPTION:,} characters.")
        return Answer(bool(correct), score, option, None if seconds is None else float(seconds))

    def credit(self, item_id: str, answer: Answer) -> float:
        if answer.score is None or self.credit_needed or answer.correct:
            return float(answer.correct)
        return answer.score / self.maxima[item_id]

    def rows(self, answers: dict[str, Answer]) -> pd.DataFrame:
        """As in a log, in the order given."""
        given = pd.DataFrame(list(answers.values()), columns=Answer._fields)
        table = pd.DataFrame({"item_id": pd.array(list(answers), str), "correct": given["correct"].astype(np.int8)})
        table["order"], maxima = np.arange(len(table)) + 1, table["item_id"].map(self.maxima).astype(float)
        scores = given["score"].astype(float).fillna(table["correct"] * maxima)
        if self.has_marks or is_partial((scores / maxima).to_numpy()).any():
            table["score"], table["max_score"] = scores, maxima
        details = {"option": given["option"], "response_time_s": given["seconds"]}
        return table.assign(**{name: values for name, values in details.items() if values.notna().any()})

    def counted(self, log: ResponseLog, chosen: pd.Series) -> pd.DataFrame:
        """These responses' ids and outcomes. The release says whether partial credit counts, if it can."""
        pair, has_scores = ["student_id", "item_id"], "score" in log.responses
        if self.bank.has_partial_credit.any() and has_scores:
            answers = log.responses.loc[chosen, [*pair, "correct", "score", "max_score"]]
            answers = answers.assign(correct=answers["correct"].where(~is_partial(credit_of(answers)), 0))
        else:
            answers = log.responses.loc[chosen, [*pair, *log.outcome_columns]]
        if "score" not in answers:
            return answers
        credit = credit_of(answers)
        if credit.dtype == np.int8 and not self.bank.has_partial_credit.any():
            return answers[[*pair, "correct"]]
        stated = answers.assign(is_partial=is_partial(credit)).groupby("item_id")[["max_score", "is_partial"]].max()
        self.bank.require_same_maxima(stated.reset_index(), stated["is_partial"].to_numpy())
        return answers[pair].assign(correct=reaches(credit, self.credit_needed)) if self.credit_needed else answers
