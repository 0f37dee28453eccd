"""Turn the files on a command line into a dataset's settings."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

from uats_pipeline.ingest.sources.locations import file_name, is_url
from uats_pipeline.ingest.sources.url_secrets import conceal_each, describe_unset
from uats_pipeline.project.folder import Project
from uats_pipeline.project.settings.dataset import Dataset
from uats_pipeline.project.settings.yaml_files import write_yaml


@dataclass(frozen=True)
class Declaration:
    """A dataset that is written to `assets/` once its files have been read, so a typo leaves nothing behind.

    `dataset` has its URLs as they were given. `values`, which users commit, has none of their secrets.
    """

    dataset: Dataset
    path: Path
    values: dict[str, Any]
    is_changed: bool

    def save(self) -> None:
        if self.is_changed:
            write_yaml(self.path, self.values)

    def describe_rerun(self) -> str:
        saved = self.dataset.values()
        unset = describe_unset([*saved["source"], saved["items"] or "", (saved["bank"] or {}).get("source", "")])
        command = f"Run it again with: uats run {self.dataset.name}"
        return f"It holds no secret of a URL. {unset}. {command}" if unset else command


def declare(
    project: Project, files: list[str], name: str | None, items: str | None, bank: str | None, assignments: list[str]
) -> Declaration:
    """Other settings of an existing dataset are kept. Only an explicit `name` may point one at new files."""
    source = [location_in(project, file) for file in files]
    bank = bank and location_in(project, bank)
    name = name or _free_name(project, conceal_each(source or [bank or ""]))
    before = project.dataset(name) if name in project.dataset_names() else None
    values = project.dataset_values(name) if before else {}
    if before is None or not source or before.values()["source"] != conceal_each(source):
        for outdated in ("simulate", "sha256", "how_to_get"):
            values.pop(outdated, None)
    if source and (before is None or before.settings.source != source):
        values["source"] = source
    if items:
        values["items"] = location_in(project, items)
    if bank:
        values["bank"] = (values["bank"] if isinstance(values.get("bank"), dict) else {}) | {"source": bank}
    dataset = project.dataset(name, assignments, values)
    if dataset.without_secrets.bank != dataset.settings.bank:
        values["bank"] = dataset.values()["bank"]
    for key in ("source", "items"):
        if (concealed := dataset.values()[key]) != getattr(dataset.settings, key):
            values[key] = concealed
    return Declaration(dataset, project.dataset_path(name), values, project.dataset(name, [], values) != before)


def location_in(project: Project, location: str) -> str:
    """A path inside the project is stored relative to it, so that the folder can move."""
    if is_url(location):
        return location
    path = Path(location).expanduser().absolute()
    path = path.parent.resolve() / path.name if path.name != ".." else path.resolve()
    return (path.relative_to(project.folder) if path.is_relative_to(project.folder) else path).as_posix()


def _free_name(project: Project, source: list[str]) -> str:
    """Named after the file, or the folder of several, and never after a dataset made of other files."""
    is_single = len(source) == 1 and "*" not in file_name(source[0])
    label = file_name(source[0]).split(".")[0] if is_single or is_url(source[0]) else Path(source[0]).parent.name
    ascii_label = unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^A-Za-z0-9]+", "_", ascii_label).strip("_")[:60] or "dataset"
    taken = {name.lower().replace("-", "_"): name for name in project.dataset_names()}
    for name in chain([stem], (f"{stem}_{number}" for number in count(2))):
        if name.lower() not in taken:
            return name
        theirs = project.dataset(taken[name.lower()]).without_secrets
        if (theirs.source or [theirs.bank.source if theirs.bank else ""]) == source:
            return taken[name.lower()]
    raise AssertionError("the names never run out")
