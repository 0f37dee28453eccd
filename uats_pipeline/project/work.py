"""Running one step: what it is given, what it hands back, and how that is checked and stored."""

import logging
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from uats_pipeline.base.checks import Check
from uats_pipeline.base.encoding import Content
from uats_pipeline.errors import UatsError
from uats_pipeline.project.facts import stored_facts, stored_schema
from uats_pipeline.project.settings.dataset import DatasetSettings
from uats_pipeline.project.settings.declared import DeclaredSettings
from uats_pipeline.project.step import Step
from uats_pipeline.project.store.results import Results
from uats_pipeline.project.store.stamps import Stored

if TYPE_CHECKING:
    import torch

    from uats_pipeline.serving.database import Database


@dataclass(frozen=True)
class Product:
    """Attributes:
    table: The one that the step's description speaks of.
    facts: For people to see: numbers, text, small tables, and functions that draw on a chart's axes.
    checks: Of the step's `checks` and `advice`. If one of the former fails, nothing is stored.
    column_notes: What the table's columns mean.
    """

    files: dict[str, Content]
    table: pd.DataFrame | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    column_notes: dict[str, str] = field(default_factory=dict)


class Work:
    """A step's view of its dataset, which holds only the inputs and the settings that the step declares."""

    def __init__(self, results: Results, step: Step, device: str = "auto", log: logging.Logger | None = None) -> None:
        self._results, self.step, self._device = results, step, device
        dataset = results.dataset
        self.store, self.threads = results.store, results.threads
        self.dataset_name, self.project_folder = dataset.name, dataset.folder
        self._inputs, self._keys = set(step.inputs(dataset.settings)), step.keys(dataset.settings)
        self.settings = cast(DatasetSettings, DeclaredSettings(dataset.settings, self._keys, step.name))
        self.log = log or logging.getLogger(__name__)
        self.notes: dict[str, Any] = {}

    def __getitem__(self, step: Step) -> Stored:
        if step not in self._inputs:
            raise LookupError(f"{self.step.name} reads {step.name}, which it does not declare.")
        return self._results[step]

    def public_settings(self) -> dict[str, Any]:
        """The declared ones, for reports and manifests."""
        return {key: value for key, value in self._results.dataset.public_values().items() if key in self._keys}

    @property
    def database(self) -> "Database":
        """Of the dataset's served sittings, for the step that reads the source."""
        return self._results.dataset.database

    @cached_property
    def made_from(self) -> str:
        return self._results.fingerprint(self.step)

    @cached_property
    def device(self) -> "torch.device":
        """CUDA is first touched here, after any fork."""
        from uats_pipeline.base.devices import resolve_device

        return resolve_device(self._device)

    def run(self) -> list[Check]:
        """Make the step's product, and store it unless a blocking check fails. Returns those that did."""
        name, kind, made_from = self.step.name, self.step.kind, self.made_from
        if kind.reads_source:
            if absence := self._results.dataset.describe_absence():
                raise UatsError(absence)
            # Taken before the reading, so that a file which changes meanwhile is read again next time.
            self.notes["source"] = self._results.source
        else:
            import torch

            torch.set_num_threads(self.threads)
        start = time.perf_counter()
        product = kind.work(self, **self.step.arguments)
        if failed := [check for check in product.checks if check.name in kind.checks and not check.passed]:
            return failed
        self.notes |= {
            "seconds": time.perf_counter() - start,
            "checks": [vars(check) for check in product.checks],
            "facts": stored_facts(product.facts),
            "table": None if product.table is None else stored_schema(product.table, product.column_notes),
        }
        self.store.save(name, made_from, product.files, "" if kind.in_root else name, **self.notes)
        if kind.trains:
            self.store.checkpoint_path(name).unlink(missing_ok=True)
        return []
