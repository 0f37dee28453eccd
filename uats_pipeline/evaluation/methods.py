"""The names by which methods are compared. This module loads no torch."""

from typing import NamedTuple


class Method(NamedTuple):
    model: str
    selector: str


REFERENCE = Method("2pl", "fisher")
# Each fold's choice on validation students, and the two steps that lead to it from the reference.
RECOMMENDED = Method("recommended", "recommended")
RECOMMENDED_MODEL = Method("recommended", REFERENCE.selector)
RECOMMENDED_RULE = Method("recommended", "recommended_untrained")
