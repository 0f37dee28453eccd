"""The constraints that a test must obey. This module loads no torch, so that settings can be checked quickly."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

from uats_pipeline.administration.constraints.conditions import Where, describe, require_condition
from uats_pipeline.errors import UatsError

MAX_TOP_K = 20


def amount(low: float, high: float) -> str:
    if low == high:
        return f"exactly {low:g}"
    return (
        f"at least {low:g}" if high == math.inf else f"at most {high:g}" if low == -math.inf else f"{low:g} to {high:g}"
    )


@dataclass(frozen=True)
class ContentBound:
    """A least and a greatest number of the questions that meet a condition.

    Attributes:
        skill: Short for ``where={"skills": skill}``.
        attribute, value: Short for ``where={attribute: value}``.
        where: Columns of the item table, each with a value, a list of values, or a range that has any of `min`, `max`,
            `above` and `below`. An item must meet all of them.
        sum: A column of numbers, whose total is bounded in place of the count.
        each: A column. The bound holds separately for each of its values.
        count: With ``"sets"``, the bound is on the item sets that have an item which meets the condition.

    Example:
        >>> ContentBound(where={"standard": [2, 4], "depth": {"min": 3}}, min=2)
        >>> ContentBound(each="topic", min=1, max=3)
        >>> ContentBound(sum="words", max=900)
    """

    skill: str | None = None
    attribute: str | None = None
    value: str | None = None
    min: int | float | None = None
    max: int | float | None = None
    where: Where | None = None
    sum: str | None = None
    each: str | None = None
    count: Literal["items", "sets"] = "items"

    def __post_init__(self) -> None:
        if (self.attribute is None) != (self.value is None):
            raise UatsError("a content bound that names an `attribute` names its `value` too.")
        require_condition(self.condition)
        if self.sum is None:
            object.__setattr__(self, "min", self.min or 0)
            if any(each < 0 or each % 1 for each in (self.min or 0, self.max or 0)):
                raise UatsError(f"the bound on {self.subject} needs whole numbers, with 0 <= min <= max.")
        elif self.count == "sets" or (self.min is None and self.max is None):
            raise UatsError("a bound with a `sum` needs a min or a max, and adds up items, not sets.")
        if self.min is not None and self.max is not None and self.max < self.min:
            raise UatsError(f"the bound on {self.subject} needs min <= max.")

    @property
    def condition(self) -> Where:
        short = {"skills": self.skill, self.attribute or "": self.value}
        return {column: value for column, value in short.items() if value is not None} | (self.where or {})

    @property
    def subject(self) -> str:
        what = describe(self.condition)
        if self.sum:
            return f"the sum of {self.sum}" + f" over {what}" * bool(what)
        return "sets" + f" with {what}" * bool(what) if self.count == "sets" else what or "the questions"


@dataclass(frozen=True)
class ItemSets:
    """Items that share a passage are given one after another.

    Attributes:
        by: The item table's column that names each item's set. An item whose cell is empty stands alone.
        min, max: How many sets a test has.
        min_items, max_items: How many items it has of each set that it uses.
    """

    by: str
    min: int = 0
    max: int | None = None
    min_items: int = 1
    max_items: int | None = None

    def __post_init__(self) -> None:
        has_no_room = self.max is not None and self.max < self.min
        if self.min < 0 or has_no_room or self.min_items < 1 or (self.max_items or self.min_items) < self.min_items:
            raise UatsError("sets need 0 <= min <= max and 1 <= min_items <= max_items.")


@dataclass(frozen=True)
class ConstraintSettings:
    """Attributes:
    content: Bounds on the whole test.
    enemies: Never give one student two items that the item table lists as enemies.
    max_exposure: The largest share of students who may see any one item, or any one set.
    top_k: Ask one of the selector's k best items, at random.
    include: The ids of items that every student gets.
    exclude: Ids, or conditions as in `ContentBound.where`, of items that nobody gets.
    all_or_none: Lists of ids. A student gets all the items of a list, or none of them.
    order: A column. Items are asked in its ascending order, and a set by the lowest value among its items.
    """

    content: tuple[ContentBound, ...] = ()
    enemies: bool = True
    max_exposure: float | None = None
    top_k: int = 1
    include: tuple[str, ...] = ()
    exclude: tuple[str | Where, ...] = ()
    all_or_none: tuple[tuple[str, ...], ...] = ()
    order: str | None = None
    sets: ItemSets | None = None

    def __post_init__(self) -> None:
        if self.max_exposure is not None and not 0 < self.max_exposure <= 1:
            raise UatsError("max_exposure is a share of students, above 0 and at most 1.")
        if not 1 <= self.top_k <= MAX_TOP_K:
            raise UatsError(f"top_k must be from 1 to {MAX_TOP_K}.")
        if any(isinstance(each, str | dict) for each in (self.include, self.exclude, *self.all_or_none)):
            raise UatsError("include and exclude are lists, and all_or_none is a list of lists of ids.")
        for condition in self.excluded:
            if not condition:
                raise UatsError("exclude has an empty condition, which would leave no item.")
            require_condition(condition)
        if self.sets is None and any(bound.count == "sets" for bound in self.content):
            raise UatsError("a bound that counts sets needs `sets`, to say which column names them.")

    @classmethod
    def of_record(cls, record: dict[str, Any]) -> Self:
        """The reverse of `dataclasses.asdict`."""
        sets, content = record.get("sets"), tuple(ContentBound(**bound) for bound in record["content"])
        built: dict[str, Any] = {"content": content, "sets": sets and ItemSets(**sets)}
        return cls(**record | built)

    @property
    def excluded(self) -> list[Where]:
        ids = [str(each) for each in self.exclude if not isinstance(each, dict)]
        return [each for each in self.exclude if isinstance(each, dict)] + [{"item_id": ids}] * bool(ids)

    @property
    def conditions(self) -> list[Where]:
        ids = [*self.include, *(item for group in self.all_or_none for item in group)]
        return [*(bound.condition for bound in self.content), *self.excluded, *[{"item_id": ids}] * bool(ids)]

    @property
    def columns(self) -> set[str]:
        """Those of the item table that the constraints read."""
        named = [
            self.order,
            self.sets.by if self.sets else None,
            *(name for each in self.content for name in (each.sum, each.each)),
        ]
        return {*filter(None, named), *(column for condition in self.conditions for column in condition)}

    @property
    def shapes_the_test(self) -> bool:
        """Whether they depend on the test's length."""
        return bool(self.content or self.max_exposure or self.include or self.all_or_none or self.sets or self.order)
