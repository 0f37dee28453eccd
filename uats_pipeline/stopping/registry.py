"""The stopping rules. Each is made from the longest test that it may allow."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from uats_pipeline.registry import Registry

if TYPE_CHECKING:
    from uats_pipeline.administration.interfaces import StoppingRule

STOPPING_RULES: "Registry[Callable[[int], StoppingRule]]" = Registry(
    "stopping rule", {"fixed_length": "uats_pipeline.stopping.fixed_length:FixedLength"}
)
