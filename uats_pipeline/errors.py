"""Errors and warnings whose text is written for users."""

from collections.abc import Iterable
from difflib import get_close_matches


class UatsError(ValueError):
    """A fault in the input or the settings. The message names the cause and the fix."""


class ConvergenceWarning(UserWarning):
    """A calibration stopped before its parameters settled."""


class UnlinkedScalesWarning(UserWarning):
    """Some groups of students share no item, so no data puts them on one scale."""


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a mistyped name, or else lists the choices."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {listed(by_lower_case.values(), most=25)}."


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, separated by commas."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more
