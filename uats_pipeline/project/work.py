"""Running one step: what it is given, what it hands back, and how that is checked and stored."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import pandas as pd

from uats_pipeline.checks import Check
from uats_pipeline.encoding import Content
from uats_pipeline.project.results import Results
from uats_pipeline.project.step import LOG
from uats_pipeline.project.store import Stored

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Product:
    """Attributes:
    table: The one that the step's description speaks of.
    facts: For people to see: numbers, text, small tables, and functions that draw on a chart's axes.
    checks: Of the step's `checks` and `advice`. If one of the former fails, nothing is stored.
    """

    files: dict[str, Content]
    table: pd.DataFrame | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)


class Work:
    def __init__(self, results: Results, name: str, device: str = "auto", log: logging.Logger | None = None) -> None:
        self.results, self.step, self._device = results, results.steps[name], device
        self.dataset, self.settings = results.dataset, results.dataset.settings
        self.log = log or logging.getLogger(__name__)
        self.notes: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Stored:
        if name not in self.step.after:
            raise LookupError(f"{self.step.name} reads {name}, which its plan does not list.")
        return self.results[name]

    @cached_property
    def made_from(self) -> str:
        return self.results.fingerprint(self.step.name)

    @cached_property
    def device(self) -> "torch.device":
        """CUDA is first touched here, after any fork."""
        from uats_pipeline.devices import resolve_device

        return resolve_device(self._device)

    def run(self) -> Product:
        """Make the step's product, and store it if its checks pass."""
        step, store, made_from = self.step, self.results.store, self.made_from
        function: Callable[..., Product] = resolve_name(f"uats_pipeline.project.steps.{step.work}")
        if step.name == LOG:
            # Taken before the reading, so that a file which changes meanwhile is read again next time.
            self.notes["source"] = self.results.source
        else:
            import torch

            torch.set_num_threads(self.results.threads)
        start = time.perf_counter()
        product = function(self, **step.arguments)
        self.notes.setdefault("seconds", time.perf_counter() - start)
        if all(check.passed for check in product.checks if check.name in step.checks):
            checks = [vars(check) for check in product.checks]
            store.save(
                step.name, made_from, product.files, "" if step.in_root else step.name, checks=checks, **self.notes
            )
            if step.trains:
                store.checkpoint_path(step.name).unlink(missing_ok=True)
        return product
