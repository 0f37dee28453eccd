"""The shape of a multistage test. This module loads no torch, so that settings can be checked quickly."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from uats_pipeline.administration.constraints.settings import ConstraintSettings, ContentBound
from uats_pipeline.errors import UatsError

DEFAULT_DESIGN = "1-3-3"
PAPER_DESIGNS = tuple(f"{'-'.join('2' * stages)}x{length}" for stages in (2, 3, 5) for length in (2, 3, 5))
_PATTERN = re.compile(r"([1-9](?:-[1-9])+|1)(?:x([1-9]\d{0,2}))?", re.ASCII)
_MOST_ROUTES = 2000
_MOST_STAGES = 20
_MOST_PANELS = 50
_MOST_TARGETS = 50


@dataclass(frozen=True)
class Design:
    """`widths` is the number of modules in each stage."""

    widths: tuple[int, ...]
    module_length: int

    @classmethod
    def parse(cls, name: str, test_length: int, items: int) -> "Design":
        """``1-3-3x6`` has modules of 6 items. With no ``x``, they are as long as `test_length` and `items` allow."""
        match = _PATTERN.fullmatch(name)
        if not match:
            raise UatsError(
                f"'{name}' is not a design. Write the modules in each stage, such as 1-2-2 or 1-3-3x6, or write 1x20 "
                "for a fixed form."
            )
        widths = tuple(map(int, match[1].split("-")))
        if math.prod(widths) > _MOST_ROUTES or len(widths) > _MOST_STAGES:
            raise UatsError(
                f"The design {name} is past the limit of {_MOST_STAGES} stages and {_MOST_ROUTES:,} routes."
            )
        return cls(widths, int(match[2] or max(min(test_length // len(widths), items // sum(widths)), 1)))

    @property
    def questions(self) -> int:
        return len(self.widths) * self.module_length

    @property
    def is_form(self) -> bool:
        return len(self.widths) == 1


@dataclass(frozen=True)
class MstSettings:
    """Attributes:
    designs: None is the default design, which is passed over if the bank cannot fill it.
    panels: Parallel panels of each design. A student gets one at random.
    max_item_uses: How many modules, over all panels, may hold one item.
    module_content: Bounds on each module.
    max_overlap: How many items two fixed forms may share.
    target_information: The information that a fixed form should have at each of some abilities.
    gap: The solver stops when it is provably this close to the optimum, or after `max_nodes`.
    """

    designs: tuple[str, ...] | str | None = None
    panels: int = 1
    routing: Literal["ability", "number_correct"] = "ability"
    max_item_uses: int = 1
    module_content: tuple[ContentBound, ...] = ()
    max_module_time_s: float | None = None
    gap: float = 0.01
    max_nodes: int = 200
    max_overlap: int | None = None
    target_information: dict[float, float] | None = None

    def __post_init__(self) -> None:
        for name in self.design_names:
            Design.parse(name, 1, 1)
        if not (1 <= self.panels <= _MOST_PANELS and self.max_item_uses >= 1 and self.max_nodes >= 1):
            raise UatsError(f"panels must be from 1 to {_MOST_PANELS}, and max_item_uses and max_nodes at least 1.")
        if not 0 <= self.gap < 1 or (self.max_module_time_s is not None and self.max_module_time_s <= 0):
            raise UatsError("gap must be from 0 to below 1, and max_module_time_s above 0.")
        curve = self.target_information or {}
        if len(curve) > _MOST_TARGETS or not all(abs(at) <= 4 and wanted > 0 for at, wanted in curve.items()):
            raise UatsError(f"target_information gives up to {_MOST_TARGETS} abilities from -4 to 4 a number above 0.")
        if (self.max_overlap or 0) < 0 or any(bound.count == "sets" for bound in self.module_content):
            raise UatsError("max_overlap cannot be negative, and module_content counts items, not sets.")

    @property
    def module_constraints(self) -> ConstraintSettings:
        return ConstraintSettings(self.module_content, enemies=False)

    @property
    def multistage_names(self) -> list[str]:
        return [name for name in self.design_names if "-" in name]

    @property
    def design_names(self) -> list[str]:
        given = (DEFAULT_DESIGN,) if self.designs is None else self.designs
        names = given.split(",") if isinstance(given, str) else given
        plain = (name.lower().replace(" ", "").replace("\u2013", "-").replace("\u00d7", "x") for name in names)
        return list(dict.fromkeys(plain))
