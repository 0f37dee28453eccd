"""A project folder: `assets/`, `resources/` and `workspace.yaml`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uats_pipeline.errors import UatsError, suggest
from uats_pipeline.project.dataset import Dataset, DatasetSettings
from uats_pipeline.project.resources import ResourceSettings
from uats_pipeline.project.yaml_files import apply_assignment, read_yaml

TEMPLATE = Path(__file__).with_name("template")
DEMO = "demo"
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,79}")


@dataclass(frozen=True)
class Project:
    folder: Path

    def create(self, *, with_demo: bool) -> list[str]:
        """Write whichever of the project's files are missing, and return their names. None is overwritten."""
        names = ["workspace.yaml", "dagster.yaml", "resources/local.yaml", "resources/cluster.yaml"]
        missing = [name for name in names + [f"assets/{DEMO}.yaml"] * with_demo if not (self.folder / name).exists()]
        for name in missing:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes((TEMPLATE / name).read_bytes())
        return missing

    def dataset_names(self) -> list[str]:
        return list(self._files("assets"))

    def dataset_path(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise UatsError(f"'{name}' cannot name a dataset. Use up to 80 letters, digits, _ and -.")
        return self._files("assets").get(name, self.folder / "assets" / f"{name}.yaml")

    def dataset_values(self, name: str) -> dict[str, Any]:
        path = self.dataset_path(name)
        return read_yaml(path, f"assets/{path.name}")

    def dataset(self, name: str, assignments: Sequence[str] = (), values: dict[str, Any] | None = None) -> Dataset:
        """The dataset of that name, or with those `values`. `assignments` are applied to the values."""
        is_declared = name in self.dataset_names()
        values = self.dataset_values(name) if values is None else values
        for assignment in assignments:
            apply_assignment(values, assignment)
        origins = [f"assets/{self.dataset_path(name).name}"] * is_declared + ["--set"] * bool(assignments)
        return Dataset(name, DatasetSettings.parse(values, " with ".join(origins) or name), self.folder)

    def resources(self, name: str) -> ResourceSettings:
        files = self._files("resources")
        if name not in files:
            hint = suggest(name, files) if files else "Run uats init."
            raise UatsError(f"There is no resources/{name}.yaml in {self.folder}. {hint}")
        label = f"resources/{files[name].name}"
        return ResourceSettings.parse(read_yaml(files[name], label), label)

    def output_root(self, resources: ResourceSettings) -> Path:
        return self.folder / Path(resources.storage.root).expanduser()

    def _files(self, subfolder: str) -> dict[str, Path]:
        paths = sorted((self.folder / subfolder).glob("[!.]*.*"))
        return {path.stem: path for path in paths if path.suffix.lower() in (".yaml", ".yml")}
