"""The asset factory: each dataset becomes a group of assets and one job."""

from collections import Counter
from pathlib import Path
from typing import Any, Literal

import dagster as dg
import psutil

from uats_pipeline.defs.assets.log import log_asset
from uats_pipeline.defs.naming import group_name, job_name
from uats_pipeline.defs.resources.compute import Compute
from uats_pipeline.defs.resources.storage import Storage
from uats_pipeline.errors import UatsError
from uats_pipeline.project.dataset import Dataset, DatasetSettings
from uats_pipeline.project.folder import Project
from uats_pipeline.project.resources import ResourceSettings

Stage = Literal["responses", "calibration", "report"]
# The tensors of one step are small, and more threads than this only wait on each other.
_MOST_THREADS = 8
# Events go to the run's page in the UI; on the console they would be a wall of text.
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_PRELOADED = [
    "uats_pipeline.defs.assets.modelling",
    "uats_pipeline.defs.build",
    "torch._dynamo",
    "dagster._core.storage.event_log",
    "dagster._core.storage.runs",
]


def build_defs(
    project: Project,
    resources: ResourceSettings,
    datasets: list[Dataset] | None = None,
    *,
    until: Stage = "report",
    report_url: str | None = None,
) -> dg.Definitions:
    """Definitions for `datasets`, or for every dataset that the project declares."""
    datasets = [project.dataset(name) for name in project.dataset_names()] if datasets is None else datasets
    for group, uses in Counter(map(group_name, datasets)).items():
        if uses > 1:
            raise UatsError(f"Two files in assets/ have the name {group}, apart from - and _. Rename one.")
    compute = resources.compute
    threads = compute.threads or min(max(_cores() // compute.parallel_steps, 1), _MOST_THREADS)
    return dg.Definitions(
        assets=[asset for dataset in datasets for asset in _assets(dataset, until)],
        jobs=[
            dg.define_asset_job(
                job_name(dataset),
                dg.AssetSelection.groups(group_name(dataset)),
                config=QUIET,
                description="From the response log to the evaluation report.",
            )
            for dataset in datasets
        ],
        resources={
            "storage": Storage(root=str(project.output_root(resources)), report_url=report_url),
            "compute": Compute(device=compute.device, threads=threads),
        },
        executor=_executor(compute.parallel_steps),
    )


def build_job(
    folder: str, resources: dict[str, Any], name: str, settings: dict[str, Any], until: Stage
) -> dg.JobDefinition:
    """One dataset's job from plain values, which is how a step's own process rebuilds it."""
    dataset = Dataset(name, DatasetSettings.parse(settings), Path(folder))
    defs = build_defs(Project(Path(folder)), ResourceSettings.parse(resources), [dataset], until=until)
    return defs.resolve_job_def(job_name(dataset))


def _assets(dataset: Dataset, until: Stage) -> list[dg.AssetsDefinition]:
    if until == "responses":
        return [log_asset(dataset)]
    from uats_pipeline.defs.assets.modelling import calibration_assets, evaluation_assets

    return [
        log_asset(dataset),
        *calibration_assets(dataset),
        *(evaluation_assets(dataset) if until == "report" else []),
    ]


def _executor(parallel_steps: int) -> dg.ExecutorDefinition:
    if parallel_steps == 1:
        return dg.in_process_executor
    start_method = {"forkserver": {"preload_modules": _PRELOADED}}
    return dg.multiprocess_executor.configured({"max_concurrent": parallel_steps, "start_method": start_method})


def _cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
