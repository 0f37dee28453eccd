"""BAMA, and the stopping rules: who is finished, and why. The exports are lazy, so settings load no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uats_pipeline.stopping.belief import Belief as Belief
    from uats_pipeline.stopping.change import SmallChange as SmallChange
    from uats_pipeline.stopping.change import SmallDivergence as SmallDivergence
    from uats_pipeline.stopping.confidence import Confidence as Confidence
    from uats_pipeline.stopping.fixed_length import FixedLength as FixedLength
    from uats_pipeline.stopping.practice import assess as assess
    from uats_pipeline.stopping.standard_error import SmallError as SmallError
    from uats_pipeline.stopping.streak import RightInARow as RightInARow

_HOMES = {
    "Belief": "belief",
    "Confidence": "confidence",
    "FixedLength": "fixed_length",
    "RightInARow": "streak",
    "SmallChange": "change",
    "SmallDivergence": "change",
    "SmallError": "standard_error",
    "assess": "practice",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
