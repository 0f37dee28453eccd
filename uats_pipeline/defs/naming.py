"""Asset keys, groups and job names."""

import keyword
from collections.abc import Iterable
from typing import Any

import dagster as dg
from dagster._core.definitions.utils import DISALLOWED_NAMES

from uats_pipeline.project.dataset import Dataset


def asset_key(dataset: Dataset, step: str) -> dg.AssetKey:
    return dg.AssetKey([dataset.name, *step.split("/")])


def group_name(dataset: Dataset) -> str:
    name = dataset.name.replace("-", "_")
    return f"{name}_dataset" if name in DISALLOWED_NAMES or keyword.iskeyword(name) else name


def job_name(dataset: Dataset) -> str:
    return f"{group_name(dataset)}_job"


def placed(
    dataset: Dataset, step: str, after: Iterable[str] = (), checks: dict[str, str] | None = None
) -> dict[str, Any]:
    """The arguments of `dg.asset` that put a step in its dataset's graph, with blocking checks by name."""
    key = asset_key(dataset, step)
    return {
        "key": key,
        "group_name": group_name(dataset),
        "deps": [asset_key(dataset, earlier) for earlier in after],
        "check_specs": [
            dg.AssetCheckSpec(name, asset=key, description=description, blocking=True)
            for name, description in (checks or {}).items()
        ],
    }
