"""The settings of one dataset, as in `assets/NAME.yaml`."""

import hashlib
import os
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, create_model, field_validator, model_validator

from uats_pipeline.administration.aim import GoalName
from uats_pipeline.administration.constraints.settings import ConstraintSettings
from uats_pipeline.base.settings import OneOrMore, Settings
from uats_pipeline.errors import listed
from uats_pipeline.evaluation.methods import GIVEN, REFERENCE
from uats_pipeline.exchange.settings import BankSource
from uats_pipeline.ingest.limits import MAX_BYTES, refuse_past
from uats_pipeline.ingest.settings import ReadSettings
from uats_pipeline.ingest.simulator import Population
from uats_pipeline.ingest.sources.locations import files_in, is_present, is_url, matching_paths
from uats_pipeline.ingest.sources.url_secrets import conceal_each
from uats_pipeline.models.registry import MODEL_ENTRIES, MODELS, Option
from uats_pipeline.mst.design import PAPER_DESIGNS, MstSettings
from uats_pipeline.release.retraining.settings import RetrainingSettings
from uats_pipeline.scoring.settings import LengthTarget, Scale, checked_pass_mark
from uats_pipeline.selection.registry import SELECTORS, require_pair
from uats_pipeline.stopping.settings import LEARNED, PASS_MARK, MasterySettings, StoppingSettings, require_ability
from uats_pipeline.training.settings import BobcatSettings, NcatSettings, TestletSettings, UatsSettings

if TYPE_CHECKING:
    from uats_pipeline.serving.database import Database

_LARGE_BYTES = 2**24


class CalibrationSettings(Settings):
    prior: Literal["estimated"] | None = "estimated"
    tolerance: float | None = Field(None, gt=0)
    max_iterations: int = Field(500, ge=1, le=100_000)


OPERATIONAL_KEYS = (
    "how_to_get",
    "schedule",
    "timezone",
    "watch",
    "watch_interval_s",
    "watch_sittings",
    "sittings_database_from",
)
"""They change no result."""


def _bank_from_a_path(value: Any) -> Any:
    return {"source": os.fspath(value)} if isinstance(value, str | os.PathLike) else value


class _GeneralSettings(ReadSettings):
    description: str | None = None
    source: OneOrMore[str] = Field(default_factory=list)
    items: str | None = None
    how_to_get: str | None = None
    simulate: Population | None = None
    bank: Annotated[BankSource | None, BeforeValidator(_bank_from_a_path)] = None

    exclude_items: OneOrMore[str] = Field(default_factory=list)
    equivalent_groups: bool = False
    goal: GoalName = "score"
    pass_mark: Annotated[float | str | None, BeforeValidator(checked_pass_mark)] = None
    scale: Scale | None = None
    cost: Literal["questions", "seconds"] = "questions"
    length_target: LengthTarget | None = None

    models: OneOrMore[str] = Field(["2pl", "mirt"], min_length=1)
    selectors: OneOrMore[str] = Field(["random", "fisher", "uats"], min_length=1)
    folds: int = Field(5, ge=1, le=20)
    test_length: int | None = Field(None, ge=1, le=500)
    pretest_items: int = Field(0, ge=0, le=100)
    seed: int = Field(0, ge=0, lt=2**63)
    preset: Literal["paper"] | None = None
    schedule: str | None = None
    timezone: str = "UTC"
    watch: bool = False
    watch_interval_s: int = Field(60, ge=1)
    watch_sittings: int = Field(100, ge=1)
    learn_from_sittings: bool = False
    sittings_database_from: str | None = Field(None, pattern=r"^\w+$")
    calibration: CalibrationSettings = CalibrationSettings()


def _choices(option: Option) -> tuple[Any, Any]:
    value: Any = Annotated[option.kind, Field(**option.bounds)]
    value = value | None if None in option.choices else value
    return OneOrMore[value], Field(option.choices, min_length=1)


def _model_sections() -> dict[str, Any]:
    """Each model's options stand under its name."""
    sections = {}
    for name, entry in MODEL_ENTRIES.items():
        fields: dict[str, Any] = {key: _choices(option) for key, option in entry.options.items()}
        if fields:
            section = create_model(name, __base__=Settings, **fields)
            sections[name] = section, section()
    return sections


_WithModels = create_model("_WithModels", __base__=_GeneralSettings, **_model_sections())


class DatasetSettings(_WithModels):
    """`docs/settings.md` describes each key."""

    uats: UatsSettings = UatsSettings()
    bobcat: BobcatSettings = BobcatSettings()
    ncat: NcatSettings = NcatSettings()
    testlets: TestletSettings = TestletSettings()
    constraints: ConstraintSettings = ConstraintSettings()
    mst: MstSettings = MstSettings()
    stopping: StoppingSettings = StoppingSettings()
    mastery: MasterySettings = MasterySettings()
    retraining: RetrainingSettings = RetrainingSettings()

    @property
    def designs(self) -> list[str]:
        """The multistage designs that are evaluated."""
        return list(dict.fromkeys([*self.mst.multistage_names, *(PAPER_DESIGNS if self.preset else ())]))

    @property
    def panel_model(self) -> str:
        """The model that each fold's panels are assembled and scored on."""
        return REFERENCE.model if REFERENCE.model in self.models else self.models[0]

    @field_validator("models", "selectors")
    @classmethod
    def _are_registered(cls, entries: list[str], info: ValidationInfo) -> list[str]:
        registry = MODELS if info.field_name == "models" else SELECTORS
        names = (name.strip().lower() for entry in entries for name in entry.split(","))
        is_given = registry is MODELS and info.data.get("bank")
        return list(dict.fromkeys(name if is_given and name == GIVEN else registry.require(name) for name in names))

    # Not in `StoppingSettings` itself, since a stored release must open whatever its cut.
    @field_validator("stopping")
    @classmethod
    def _cut_is_an_ability(cls, stopping: StoppingSettings) -> StoppingSettings:
        require_ability(stopping.cut)
        return stopping

    @model_validator(mode="before")
    @classmethod
    def _follow_the_aim(cls, values: Any) -> Any:
        """The defaults that a pass mark, a bank or the paper's preset brings with it."""
        if not isinstance(values, dict):
            return values
        has_pass_mark, stopping = values.get("pass_mark") is not None, values.get("stopping") or {}
        goal = "answers" if values.get("preset") else "decision" if has_pass_mark else "score"
        values = dict(values) | {"goal": values.get("goal") or goal}
        if values.get("bank"):
            # With no log, every fold would have the same bank.
            defaults = {"models": [GIVEN], "folds": None if values.get("source") else 1}
            values |= {key: value for key, value in defaults.items() if values.get(key) is None}
        if has_pass_mark and isinstance(stopping, dict) and (stopping.get("rule") or PASS_MARK) == PASS_MARK:
            values["stopping"] = {"confidence": None, **stopping, "rule": PASS_MARK}
        return values

    @model_validator(mode="after")
    def _aim_is_whole(self) -> Self:
        needs_a_mark = {
            "goal: decision": self.goal == "decision",
            "stopping.rule: pass_mark": self.stopping.rule == PASS_MARK,
            "length_target.agreement": self.length_target and self.length_target.agreement,
        }
        for name in (name for name, is_set in needs_a_mark.items() if is_set and not self.pass_mark):
            raise ValueError(f"{name} needs a pass_mark, such as 48 or 60%.")
        if (self.stopping.rule == LEARNED) != bool(self.uats.question_cost and "uats" in self.selectors):
            raise ValueError("stopping.rule: learned and a uats.question_cost go together, with the selector uats.")
        return self

    @model_validator(mode="after")
    def _pairs_are_defined(self) -> Self:
        for model, selector in product(self.models, self.selectors):
            require_pair(model, selector)
        return self

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if bool(self.source or self.bank) == (self.simulate is not None):
            raise ValueError("give either `source` (the files to read), a `bank`, both of those, or `simulate`.")
        if self.bank and (self.models != [GIVEN] or self.preset):
            raise ValueError("a `bank` brings its own model, so leave out `models` and `preset`.")
        return self


def structure_choices(settings: DatasetSettings, model: str) -> dict[str, list[Any]]:
    """The values of each of the model's options that validation students choose among."""
    return dict(getattr(settings, model)) if model != GIVEN and MODEL_ENTRIES[model].options else {}


def release_keys(models: list[str], selectors: list[str]) -> list[str]:
    """The settings that, with the log, decide what a release is."""
    unused = {*MODELS, *SELECTORS} - {*models, *selectors}
    left_out = {*OPERATIONAL_KEYS, *unused, "description", "preset", "source", "items", "sha256", "learn_from_sittings"}
    return [key for key in DatasetSettings.model_fields if key not in left_out]


@lru_cache(maxsize=64)
def _file_digest(path: Path, state: object) -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


@dataclass(frozen=True)
class Dataset:
    """`folder` is the project folder, from which the source's relative paths start."""

    name: str
    settings: DatasetSettings
    folder: Path

    def describe_absence(self) -> str | None:
        """What is missing and how to get it, if the source is not all there."""
        missing = [location for location in self._locations if not is_present(location, self.folder)]
        if not missing:
            return None
        advice = self.settings.how_to_get or f"Put it there, or correct assets/{self.name}.yaml."
        return f"There is no data for {self.name} at {listed(conceal_each(missing))}. {advice.strip()}"

    def files(self) -> list[Path]:
        """Those of the source and the item table that are on this machine."""
        paths = [path for each in self._locations if not is_url(each) for path in matching_paths(each, self.folder)]
        return [file for path in paths for file in (files_in(path) if path.is_dir() else [path])]

    def file_states(self) -> list[tuple[str, int, int]]:
        """Each file's path, size and time of change. Sittings count as a file that grows every `watch_sittings`."""
        states = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in self.files()]
        if self.settings.learn_from_sittings:
            states.append(("", self.database.finished()[0] // self.settings.watch_sittings, 0))
        return states

    @property
    def database(self) -> "Database":
        """Of its served sittings."""
        from uats_pipeline.serving.database import Database

        return Database(self.folder, self.name, self.settings.sittings_database_from)

    def source_checksum(self) -> str | None:
        """Of the files' names and bytes. None if a URL with no `sha256` could hold anything."""
        pinned = self.settings.source if self.settings.sha256 else []
        if any(is_url(location) and location not in pinned for location in self._locations):
            return None
        digest = hashlib.sha256()
        for path in self.files():
            stat = path.stat()
            refuse_past(MAX_BYTES, stat.st_size, "bytes", path.name)
            # One run asks several times. A small file may be written twice within one tick of the clock.
            state = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) if stat.st_size > _LARGE_BYTES else object()
            digest.update(os.fsencode(path.name) + _file_digest(path, state))
        if self.settings.learn_from_sittings:
            digest.update(repr(self.database.finished()).encode())
        return digest.hexdigest()

    @cached_property
    def without_secrets(self) -> DatasetSettings:
        """With no URL's secrets, so that a fingerprint neither holds them nor changes when they are renewed."""
        settings = self.settings
        *source, items, path = conceal_each(
            [*settings.source, settings.items or "", settings.bank.source if settings.bank else ""]
        )
        bank = settings.bank and replace(settings.bank, source=path)
        return settings.model_copy(update={"source": source, "items": items or None, "bank": bank})

    def values(self) -> dict[str, Any]:
        return self.without_secrets.model_dump(mode="json")

    def public_values(self) -> dict[str, Any]:
        """For reports and manifests. They get passed around, and paths and URLs can hold secrets."""
        private: dict[str, Any] = dict.fromkeys(["source", "items", *OPERATIONAL_KEYS], True) | {"bank": {"source"}}
        return self.settings.model_dump(mode="json", exclude=private)

    @property
    def _locations(self) -> list[str]:
        settings = self.settings
        return [*settings.source, *filter(None, [settings.items, settings.bank.source if settings.bank else None])]
