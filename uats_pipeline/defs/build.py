"""Each dataset becomes a group of assets and one job, with its schedule and its sensor."""

import multiprocessing
import os
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import dagster as dg

from uats_pipeline.defs.assets.broken import broken_asset
from uats_pipeline.defs.assets.live import live_asset
from uats_pipeline.defs.assets.ops import StageOps
from uats_pipeline.defs.assets.source import source_asset
from uats_pipeline.defs.assets.stage import stage_asset
from uats_pipeline.defs.automation import automation
from uats_pipeline.defs.naming import QUIET, group_name, job_name
from uats_pipeline.defs.resources.compute import Compute
from uats_pipeline.defs.resources.storage import NO_VALUES, NoValues, Storage
from uats_pipeline.defs.versions import remembered_checksum, stage_versions
from uats_pipeline.errors import UatsError, suggest
from uats_pipeline.project.folder import Project
from uats_pipeline.project.plan import stages
from uats_pipeline.project.settings.dataset import Dataset, DatasetSettings
from uats_pipeline.project.settings.resources import ResourceSettings
from uats_pipeline.project.step import Until

STEP_PROCESS = "uats_pipeline.defs.step_process"

warnings.filterwarnings("ignore", ".*(`data_version`|`observable_source_asset`)", dg.BetaWarning)


def dataset_definitions(
    folder: str | os.PathLike[str], names: str | Sequence[str] | None = None, *, resources: str = "local"
) -> dg.Definitions:
    """The assets, job, schedule and sensor of a project's datasets, to merge into Dagster definitions of your own.

    Args:
        folder: The project folder, as `uats init` or `uats run` made it.
        names: The datasets in its `assets/` to load. The default is all of them.
        resources: The file in its `resources/` that says where results are stored and how the job's steps are run.

    Returns:
        Definitions with no executor or logger of their own, and with resource keys that all start with `uats_`.

    Example:
        >>> defs = dg.Definitions.merge(my_defs, dataset_definitions("exams", "spring"))
    """
    project = Project(Path(folder).expanduser().resolve())
    settings, declared = project.resources(resources), project.dataset_names()
    wanted = declared if names is None else [names] if isinstance(names, str) else list(names)
    for unknown in (name for name in wanted if name not in declared):
        raise UatsError(f"There is no dataset '{unknown}' in {project.folder / 'assets'}. {suggest(unknown, declared)}")
    return _definitions(project, settings, *load_datasets(project, settings, wanted), is_standalone=False)


def project_definitions(project: Project, resources: ResourceSettings, report_url: str | None = None) -> dg.Definitions:
    """For a project that is a code location of its own."""
    loaded = load_datasets(project, resources, project.dataset_names())
    return _definitions(project, resources, *loaded, report_url=report_url)


def build_job(
    folder: str, resources: dict[str, Any], name: str, settings: dict[str, Any], until: Until
) -> dg.JobDefinition:
    """One dataset's job from plain values, which is how a step's own process rebuilds it."""
    dataset = Dataset(name, DatasetSettings.parse(settings), Path(folder))
    defs = _definitions(Project(Path(folder)), ResourceSettings.parse(resources), [dataset], {}, until=until)
    return defs.resolve_job_def(job_name(name))


def load_datasets(
    project: Project, resources: ResourceSettings, names: list[str]
) -> tuple[list[Dataset], dict[str, str]]:
    """Those that load, and the message for each that does not, under a name that no other has."""
    loaded: dict[str, Dataset] = {}
    faults = {}
    for name in sorted(names, key=lambda name: "-" in name):
        try:
            dataset = project.dataset(name)
            list(automation(project, resources, dataset))
            if twin := loaded.get(group_name(name)):
                raise UatsError(f"The datasets {name} and {twin.name} have one name, apart from - and _. Rename one.")
            loaded[group_name(name)] = dataset
        except (UatsError, OSError) as error:
            faults[name] = str(error)
    broken: dict[str, str] = {}
    for name, message in faults.items():
        group = group_name(name)
        while group in loaded or group in broken:
            group += "_"
        broken[group] = message
    return list(loaded.values()), broken


def _definitions(
    project: Project,
    resources: ResourceSettings,
    datasets: list[Dataset],
    broken: dict[str, str],
    *,
    until: Until = "release",
    report_url: str | None = None,
    is_standalone: bool = True,
) -> dg.Definitions:
    assets: list[dg.AssetsDefinition | dg.SourceAsset] = [broken_asset(*each) for each in broken.items()]
    for dataset in datasets:
        # Another team's code location is not reloaded for new data, and its assets would seem out of date for ever.
        source = remembered_checksum(dataset) if is_standalone else None
        versions = stage_versions(dataset, stages(until), resources.compute.threads, source)
        assets.append(source_asset(dataset))
        assets += [live_asset(dataset, versions[stage]) for stage in versions if stage.name == "release"]
        assets += [
            stage_asset(StageOps(dataset, stage, resources, until, is_standalone), versions[stage], report_url)
            for stage in versions
        ]
    executor = _executor(resources)
    jobs = [
        dg.define_asset_job(
            job_name(name),
            dg.AssetSelection.groups(group_name(name)),
            config=QUIET if is_standalone else None,
            executor_def=executor,
            description="From the response log to the reports and a release.",
        )
        for name in (*(dataset.name for dataset in datasets), *broken)
    ]
    triggers = [trigger for dataset in datasets for trigger in automation(project, resources, dataset)]
    # A bucket is reached when it is used, so that the definitions load even while it is down.
    root = resources.storage.root if resources.storage.is_bucket else str(project.output_root(resources))
    return dg.Definitions(
        assets=assets,
        jobs=jobs,
        schedules=[trigger for trigger in triggers if isinstance(trigger, dg.ScheduleDefinition)],
        sensors=[trigger for trigger in triggers if isinstance(trigger, dg.SensorDefinition)],
        resources=_resources(root, resources.compute.device, resources.compute.threads),
        executor=executor if is_standalone else None,
    )


@cache
def _resources(root: str, device: str, threads: int) -> dict[str, Any]:
    """Dagster merges two sets of definitions only if they hold the very same objects under a key."""
    return {
        "uats_storage": Storage(root=root),
        "uats_compute": Compute(device=device, threads=threads),
        NO_VALUES: NoValues(),
    }


def _executor(resources: ResourceSettings) -> dg.ExecutorDefinition:
    if resources.celery:
        from uats_pipeline.defs.cluster import cluster_executor

        return cluster_executor(resources.celery)
    if resources.runs_in_one_process:
        return dg.in_process_executor
    # Windows cannot fork, so there each step starts cold.
    can_fork = "forkserver" in multiprocessing.get_all_start_methods()
    options: dict[str, Any] = {
        "max_concurrent": resources.compute.parallel_steps,
        "start_method": {"forkserver": {"preload_modules": [STEP_PROCESS]}} if can_fork else {"spawn": {}},
    }
    return dg.multiprocess_executor.configured(options)
