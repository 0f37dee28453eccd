"""The names by which methods are compared. This module loads no torch."""

from collections.abc import Iterable
from typing import NamedTuple


class Method(NamedTuple):
    model: str
    selector: str


REFERENCE = Method("2pl", "fisher")
GIVEN = "bank"
"""In place of a model's name: the bank that a dataset starts from, whatever its model."""
# Each fold's choice on validation students, and the two steps that lead to it from the reference.
RECOMMENDED = Method("recommended", "recommended")
RECOMMENDED_MODEL = Method("recommended", REFERENCE.selector)
RECOMMENDED_RULE = Method("recommended", "recommended_untrained")


def reference_for(models: Iterable[str]) -> Method:
    """The standard test. A programme that has a bank would run it on that bank."""
    return REFERENCE._replace(model=GIVEN) if GIVEN in models else REFERENCE
