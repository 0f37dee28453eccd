"""The response log: what every reader produces and every later stage consumes."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from uats_pipeline.errors import UatsError

RESPONSE_SCHEMA = pa.schema(
    [
        pa.field("student_id", pa.string(), metadata={"doc": "As written in the source"}),
        pa.field("item_id", pa.string(), metadata={"doc": "As written in the source"}),
        pa.field("correct", pa.int8(), metadata={"doc": "1 for full marks, or for credit_needed if that is set"}),
        pa.field("response_time_s", pa.float64(), metadata={"doc": "Empty if unknown or unusable"}),
        pa.field("order", pa.float64(), metadata={"doc": "Sorts a student's responses; empty if unknown"}),
        pa.field("group", pa.string(), metadata={"doc": "The student's group; empty if unknown"}),
        pa.field("score", pa.float64(), metadata={"doc": "The mark"}),
        pa.field("max_score", pa.float64(), metadata={"doc": "The mark for full credit"}),
        pa.field(
            "option", pa.dictionary(pa.int32(), pa.string()), metadata={"doc": "The answer given; empty if unknown"}
        ),
    ]
)
AUDIT_COLUMNS = ["kind", "reason", "rows", "example"]
SET_ASIDE_COLUMNS = ["file", "row", "student_id", "item_id", "value", "reason"]
SOURCE_COLUMNS = ["file", "read_as", "encoding", "remarks", "about_students"]
_ROUNDING = 1e-6


def is_partial(credit: np.ndarray) -> np.ndarray:
    """An answer's credit is its mark as a share of the maximum."""
    return (credit > _ROUNDING) & (credit < 1 - _ROUNDING)


def reaches(credit: np.ndarray, credit_needed: float | None) -> np.ndarray:
    """Whether it counts as correct."""
    return credit >= (credit_needed or 1) - _ROUNDING


def credit_of(responses: pd.DataFrame) -> np.ndarray:
    """It is `correct` itself, as whole numbers, unless some answer has partial credit."""
    correct = responses["correct"].to_numpy(np.int8)
    if "score" not in responses or np.array_equal(responses["score"], correct):
        return correct
    credit = responses["score"].to_numpy(float) / responses["max_score"].to_numpy(float)
    if (outside := (credit < 0) | (credit > 1 + _ROUNDING)).any():
        item_id, score, maximum = responses[["item_id", "score", "max_score"]].iloc[outside.argmax()]
        raise UatsError(f"Item '{item_id}' has the mark {score:g}, which is not from 0 to {maximum:g}.")
    partial = is_partial(credit)
    return np.where(partial, credit, correct) if partial.any() else correct


def max_scores(items: pd.DataFrame) -> np.ndarray:
    return items["max_score"].fillna(1).to_numpy(float) if "max_score" in items else np.ones(len(items))


def no_options(responses: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.full(responses, -1, np.int8), pd.Index([], dtype=str), validate=False)


def public_sources(sources: pd.DataFrame) -> pd.DataFrame:
    return sources.drop(columns="about_students")


@dataclass(frozen=True)
class ResponseLog:
    """Who answered what.

    Attributes:
        responses: One row per student and item, sorted by both, with the columns of `RESPONSE_SCHEMA`.
        items: One row per item, sorted: `item_id`, `skills` (a list) and what else the item table gave.
        audit: Row counts by `kind` and `reason`. Those `read` equal those `kept`, `merged` and `set aside`.
            A `note` counts kept rows again. A wide sheet counts one row per cell.
        set_aside: One row per row set aside, with its place in the source and the reason.
        sources: One row per file or sheet, with its layout, its encoding and `remarks` on how it was understood.
            `about_students` holds those that name students.
        credit_needed: If it was set, every item is right or wrong, as `correct` says.
    """

    responses: pd.DataFrame
    items: pd.DataFrame
    audit: pd.DataFrame
    set_aside: pd.DataFrame
    sources: pd.DataFrame
    credit_needed: float | None = field(default=None, kw_only=True)

    @property
    def outcome_columns(self) -> list[str]:
        """Those of `responses` that say how much each answer counts for."""
        has_marks = self.credit_needed is None and "score" in self.responses
        return ["correct", *["score", "max_score"] * has_marks]

    def followed_by(self, later: "ResponseLog | None") -> "ResponseLog":
        """With the responses of other students. This log's item table decides for the items that it has."""
        if later is None:
            return self
        if len(both := pd.Index(later.responses["student_id"].unique()).intersection(self.responses["student_id"])):
            raise UatsError(f"{later.sources['file'][0]} are in the source too, such as {both[0]}. Remove that copy.")
        responses = pd.concat([self.responses, later.responses]).astype({"option": str}).astype({"option": "category"})
        items = pd.concat([self.items, later.items[~later.items["item_id"].isin(self.items["item_id"])]])
        if "enemies" in items:
            items["enemies"] = [[] if isinstance(each, float) else each for each in items["enemies"]]
        audit = pd.concat([self.audit, later.audit]).groupby(["kind", "reason"], sort=False, as_index=False)
        return ResponseLog(
            responses.sort_values(["student_id", "item_id"], ignore_index=True),
            items.sort_values("item_id", ignore_index=True),
            audit.agg({"rows": "sum", "example": "first"}),
            pd.concat([self.set_aside, later.set_aside], ignore_index=True),
            pd.concat([self.sources, later.sources], ignore_index=True),
            credit_needed=self.credit_needed,
        )

    def statistics(self) -> dict[str, float]:
        """The size of the log, as datasets are usually described."""
        responses = len(self.responses)
        students = self.responses["student_id"].nunique()
        return {
            "students": students,
            "items": len(self.items),
            "skills": self.items["skills"].explode().nunique(),
            "responses": responses,
            "responses_per_student": responses / students,
            "responses_per_item": responses / len(self.items),
            "share_correct": float(self.responses["correct"].mean()),
            "share_partial": float(is_partial(credit_of(self.responses[["item_id", *self.outcome_columns]])).mean()),
            "share_timed": float(self.responses["response_time_s"].count() / responses),
        }
