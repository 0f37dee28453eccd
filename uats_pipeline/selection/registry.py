"""The selectors, by the names that settings use."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from uats_pipeline.registry import Registry

if TYPE_CHECKING:
    from uats_pipeline.administration.interfaces import Selector, SelectorContext

SELECTORS: "Registry[Callable[[SelectorContext], Selector]]" = Registry(
    "selector",
    {
        "random": "uats_pipeline.selection.random:RandomSelector",
        "fisher": "uats_pipeline.selection.fisher:FisherSelector",
        "uats": "uats_pipeline.selection.uats:UatsSelector",
    },
)
