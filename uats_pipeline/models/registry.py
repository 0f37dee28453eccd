"""The response models, by the names that settings use."""

from typing import TYPE_CHECKING

from uats_pipeline.registry import Registry

if TYPE_CHECKING:
    from uats_pipeline.models.interface import ModelFamily

MODELS: "Registry[ModelFamily]" = Registry(
    "model",
    {
        "1pl": "uats_pipeline.models.logistic:ONE_PARAMETER",
        "2pl": "uats_pipeline.models.logistic:TWO_PARAMETER",
        "3pl": "uats_pipeline.models.logistic:THREE_PARAMETER",
        "mirt": "uats_pipeline.models.mirt:MIRT",
        "neuralcdm": "uats_pipeline.models.neural_cdm:NEURAL_CDM",
    },
)
