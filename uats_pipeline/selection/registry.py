"""The selectors, by the names that settings use. Each is made from a `SelectorContext`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from uats_pipeline.base.registry import Registry
from uats_pipeline.errors import UatsError
from uats_pipeline.models.registry import MODEL_ENTRIES

if TYPE_CHECKING:
    from uats_pipeline.administration.interfaces import Selector

SELECTORS: "Registry[Callable[..., Selector]]" = Registry(
    "selector",
    {
        "random": "uats_pipeline.selection.random:RandomSelector",
        "fisher": "uats_pipeline.selection.fisher:FisherSelector",
        "kl": "uats_pipeline.selection.kl:KlSelector",
        "maat": "uats_pipeline.selection.maat:MaatSelector",
        "becat": "uats_pipeline.selection.becat:BecatSelector",
        "bobcat": "uats_pipeline.selection.bobcat:BobcatSelector",
        "ncat": "uats_pipeline.selection.ncat:NcatSelector",
        "uats": "uats_pipeline.selection.uats:UatsSelector",
    },
    group="uats_pipeline.selectors",
)


def is_defined(model: str, selector: str) -> bool:
    return selector != "kl" or model not in MODEL_ENTRIES or MODEL_ENTRIES[model].has_ability_scale


def require_pair(model: str, selector: str) -> None:
    if not is_defined(model, selector):
        raise UatsError(
            f"The selector {selector} cannot run on the model {model}: it integrates an item's curve along one ability "
            f"scale, which {model} lacks. Leave one out, or use preset: paper, which runs each pair that is defined."
        )
