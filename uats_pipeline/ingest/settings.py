"""How to read a log. Every rule has a default that is safe for measurement."""

import codecs
from typing import Annotated, Literal

from pydantic import Field, field_validator

from uats_pipeline.base.settings import OneOrMore, Settings


class Columns(Settings):
    """The source's name for each column, where it is not a usual one. `none` leaves an optional one out."""

    student: str | None = None
    item: str | None = None
    correct: str | None = None
    response_time: str | None = None
    skill: str | None = None
    order: str | None = None
    attempt: str | None = None
    group: str | None = None


class ReadSettings(Settings):
    """`docs/data-formats.md` describes each of these."""

    sha256: OneOrMore[Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")]] = Field(default_factory=list)
    encoding: str | None = None
    sheet: str | None = None
    nips_edu_tasks: Literal["1-2", "3-4"] | None = None
    columns: Columns = Columns()
    ignore_columns: OneOrMore[str] = Field(default_factory=list)
    time_unit: Literal["ms", "s", "min"] | None = None
    date_format: str | None = None
    skill_separator: str | None = Field(None, min_length=1)

    attempt: Literal["first", "last"] = "first"
    skill_rows: Literal["merge", "set_aside"] = "merge"
    scaffolding: Literal["set_aside", "keep"] = "set_aside"
    blank: Literal["missing", "wrong"] = "missing"
    missing_codes: OneOrMore[str] = Field(default_factory=list)
    max_score: float = Field(1.0, gt=0)
    credit_needed: float | None = Field(None, gt=0, le=1)
    max_time_s: float = Field(3600.0, gt=0)
    max_unreadable_share: float = Field(0.01, ge=0, le=1)

    @field_validator("encoding")
    @classmethod
    def _is_known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"'{name}' is not a text encoding. Examples: utf-8, cp1251, gbk.") from None
