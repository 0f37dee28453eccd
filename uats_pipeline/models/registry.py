"""The response models, by the names that settings use, with what must be known of each before torch is loaded."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from uats_pipeline.base.registry import Registry

if TYPE_CHECKING:
    from uats_pipeline.models.interface import ModelFamily


@dataclass(frozen=True)
class Option:
    """One of a model's own options, which a dataset's file sets under the model's name.

    Attributes:
        choices: The values that validation students choose among by default. The search starts from the first.
        bounds: Any of `gt`, `ge`, `lt` and `le`.
    """

    kind: type
    choices: list[Any]
    bounds: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelEntry:
    """Attributes:
    address: ``module:attribute`` of its `ModelFamily`.
    title: Its name in reports, if that is not the registered one in capitals.
    has_ability_scale: Whether an item's curve is a function of abilities that can be moved one at a time.
    """

    address: str
    options: dict[str, Option] = field(default_factory=dict)
    title: str | None = None
    needs_skills: bool = False
    has_ability_scale: bool = True


MAX_DIMENSIONS = 32
MODEL_ENTRIES = {
    "1pl": ModelEntry("uats_pipeline.models.logistic.family:ONE_PARAMETER"),
    "2pl": ModelEntry("uats_pipeline.models.logistic.family:TWO_PARAMETER"),
    "3pl": ModelEntry("uats_pipeline.models.logistic.family:THREE_PARAMETER"),
    "grm": ModelEntry("uats_pipeline.models.logistic.family:GRADED"),
    "mirt": ModelEntry(
        "uats_pipeline.models.mirt.family:MIRT",
        {
            "guessing": Option(bool, [False, True]),
            "residual_sd": Option(float, [None, 0.05], {"gt": 0}),
            "dimensions": Option(int, [4, 8, 1], {"ge": 1, "le": MAX_DIMENSIONS}),
        },
    ),
    "neuralcdm": ModelEntry(
        "uats_pipeline.models.neural_cdm.family:NEURAL_CDM",
        title="NeuralCDM",
        needs_skills=True,
        has_ability_scale=False,
    ),
}
MODELS: "Registry[ModelFamily]" = Registry("model", {name: entry.address for name, entry in MODEL_ENTRIES.items()})
