"""Asset keys, groups and job names, and the configuration that every job runs with."""

import keyword

import dagster as dg
from dagster._core.definitions.utils import DISALLOWED_NAMES

from uats_pipeline.project.dataset import Dataset

# Events go to the run's page in the UI; on the console they would be a wall of text.
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def asset_key(dataset: Dataset, step: str) -> dg.AssetKey:
    return dg.AssetKey([dataset.name, *step.split("/")])


def group_name(dataset: Dataset) -> str:
    name = dataset.name.replace("-", "_")
    return f"{name}_dataset" if name in DISALLOWED_NAMES or keyword.iskeyword(name) else name


def job_name(dataset: Dataset) -> str:
    return f"{group_name(dataset)}_job"
