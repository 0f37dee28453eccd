"""The asset factory: each dataset becomes a group of assets and one job, with its schedule and its sensor."""

import multiprocessing
from collections import Counter
from pathlib import Path
from typing import Any

import dagster as dg

from uats_pipeline.defs.assets.factory import step_asset
from uats_pipeline.defs.automation import automation
from uats_pipeline.defs.naming import QUIET, group_name, job_name
from uats_pipeline.defs.resources.compute import Compute
from uats_pipeline.defs.resources.storage import Storage
from uats_pipeline.errors import UatsError
from uats_pipeline.project.dataset import Dataset, DatasetSettings
from uats_pipeline.project.folder import Project
from uats_pipeline.project.plan import plan
from uats_pipeline.project.resources import ResourceSettings

STEP_PROCESS = "uats_pipeline.defs.step_process"


def build_defs(
    project: Project,
    resources: ResourceSettings,
    datasets: list[Dataset] | None = None,
    *,
    only: list[str] | None = None,
    report_url: str | None = None,
) -> dg.Definitions:
    """Definitions for `datasets`, or for every dataset that the project declares, with all steps or `only` some."""
    datasets = [project.dataset(name) for name in project.dataset_names()] if datasets is None else datasets
    for group, uses in Counter(map(group_name, datasets)).items():
        if uses > 1:
            raise UatsError(f"Two files in assets/ have the name {group}, apart from - and _. Rename one.")
    triggers = [trigger for dataset in datasets for trigger in automation(project, resources, dataset)]
    # A bucket is reached when it is used, so that the definitions load even while it is down.
    root = resources.storage.root if resources.storage.is_bucket else str(project.output_root(resources))
    storage = Storage(root=root, report_url=report_url)
    return dg.Definitions(
        assets=[
            step_asset(dataset, step, resources, storage)
            for dataset in datasets
            for name, step in plan(dataset.settings).items()
            if only is None or name in only
        ],
        jobs=[
            dg.define_asset_job(
                job_name(dataset),
                dg.AssetSelection.groups(group_name(dataset)),
                config=QUIET,
                description="From the response log to the reports and a release.",
            )
            for dataset in datasets
        ],
        schedules=[trigger for trigger in triggers if isinstance(trigger, dg.ScheduleDefinition)],
        sensors=[trigger for trigger in triggers if isinstance(trigger, dg.SensorDefinition)],
        resources={
            "storage": storage,
            "compute": Compute(device=resources.compute.device, threads=resources.compute.threads),
        },
        executor=_executor(resources),
    )


def build_job(
    folder: str, resources: dict[str, Any], name: str, settings: dict[str, Any], only: list[str]
) -> dg.JobDefinition:
    """One dataset's job from plain values, which is how a step's own process rebuilds it."""
    dataset = Dataset(name, DatasetSettings.parse(settings), Path(folder))
    defs = build_defs(Project(Path(folder)), ResourceSettings.parse(resources), [dataset], only=only)
    return defs.resolve_job_def(job_name(dataset))


def _executor(resources: ResourceSettings) -> dg.ExecutorDefinition:
    if resources.celery:
        from uats_pipeline.defs.cluster import cluster_executor

        return cluster_executor(resources.celery)
    if resources.compute.parallel_steps == 1:
        return dg.in_process_executor
    # Windows cannot fork, so there each step starts cold.
    can_fork = "forkserver" in multiprocessing.get_all_start_methods()
    options = {
        "max_concurrent": resources.compute.parallel_steps,
        "start_method": {"forkserver": {"preload_modules": [STEP_PROCESS]}} if can_fork else {"spawn": {}},
    }
    return dg.multiprocess_executor.configured(options)
