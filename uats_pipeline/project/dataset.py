"""The settings of one dataset, as in `assets/NAME.yaml`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, ValidationInfo, field_validator, model_validator

from uats_pipeline.errors import listed
from uats_pipeline.ingest.locations import is_present
from uats_pipeline.ingest.settings import ReadSettings
from uats_pipeline.ingest.simulator import Population
from uats_pipeline.models.registry import MODELS
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.settings import OneOrMore, Settings
from uats_pipeline.training.settings import UatsSettings


class CalibrationSettings(Settings):
    prior: Literal["estimated"] | None = "estimated"
    tolerance: float | None = Field(None, gt=0)
    max_iterations: int = Field(500, ge=1, le=100_000)


class MirtChoices(Settings):
    """The values that validation students choose among. The search starts from the first of each."""

    guessing: OneOrMore[bool] = Field([False, True], min_length=1)
    residual_sd: OneOrMore[PositiveFloat | None] = Field([None, 0.05], min_length=1)
    dimensions: OneOrMore[Annotated[int, Field(ge=1, le=32)]] = Field([4, 8, 1], min_length=1)


class DatasetSettings(ReadSettings):
    """`docs/settings.md` describes each of these."""

    description: str | None = None
    source: OneOrMore[str] = Field(default_factory=list)
    items: str | None = None
    how_to_get: str | None = None
    simulate: Population | None = None

    exclude_items: OneOrMore[str] = Field(default_factory=list)
    models: OneOrMore[str] = Field(["2pl", "mirt"], min_length=1)
    selectors: OneOrMore[str] = Field(["random", "fisher", "uats"], min_length=1)
    folds: int = Field(5, ge=1, le=20)
    test_length: int | None = Field(None, ge=1, le=500)
    seed: int = Field(0, ge=0, lt=2**63)
    calibration: CalibrationSettings = CalibrationSettings()
    mirt: MirtChoices = MirtChoices()
    uats: UatsSettings = UatsSettings()

    def structure_choices(self, model: str) -> dict[str, list[Any]]:
        """A model's options stand under its name."""
        return dict(getattr(self, model, {}))

    @field_validator("models", "selectors")
    @classmethod
    def _are_registered(cls, entries: list[str], info: ValidationInfo) -> list[str]:
        registry = MODELS if info.field_name == "models" else SELECTORS
        names = (name.strip().lower() for entry in entries for name in entry.split(","))
        return list(dict.fromkeys(map(registry.require, names)))

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if bool(self.source) == (self.simulate is not None):
            raise ValueError("give either `source` (the files to read) or `simulate`.")
        return self


@dataclass(frozen=True)
class Dataset:
    """`folder` is the project folder, from which the source's relative paths start."""

    name: str
    settings: DatasetSettings
    folder: Path

    def describe_absence(self) -> str | None:
        """What is missing and how to get it, if the source is not all there."""
        locations = [*self.settings.source, *filter(None, [self.settings.items])]
        missing = [location for location in locations if not is_present(location, self.folder)]
        if not missing:
            return None
        advice = self.settings.how_to_get or f"Put it there, or correct assets/{self.name}.yaml."
        return f"There is no data for {self.name} at {listed(missing)}. {advice.strip()}"

    def values(self, *keys: str) -> dict[str, Any]:
        return self.settings.model_dump(mode="json", include=set(keys) or None)
