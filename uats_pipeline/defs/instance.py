"""The project's own Dagster instance, whose history `uats run` and `uats ui` share."""

import json
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import dagster as dg
import psutil
from filelock import FileLock
from ruamel.yaml import YAML

from uats_pipeline.defs.cluster import require_libraries
from uats_pipeline.files import write_files
from uats_pipeline.project.folder import Project
from uats_pipeline.project.resources import ResourceSettings

_SECONDS_BETWEEN_SWEEPS = 20


@contextmanager
def open_instance(project: Project, resources: ResourceSettings) -> Iterator[dg.DagsterInstance]:
    """Also makes it this process's `DAGSTER_HOME`, so that child processes find it."""
    home, config = project.folder / ".dagster", (project.folder / "dagster.yaml").read_bytes()
    files = {home / ".gitignore": b"*\n"}
    if resources.celery:
        require_libraries()
        resources.celery.require_environment()
        storage = {"postgres": {"postgres_url": {"env": resources.celery.postgres_url_from}}}
        home, config = home / "cluster", json.dumps({"storage": storage} | YAML(typ="safe").load(config)).encode()
    write_files(files | {home / "dagster.yaml": config})
    os.environ["DAGSTER_HOME"] = str(home)
    # Dagster's databases survive neither two processes that create them at once, nor a kill while one does.
    with FileLock(home / "locks" / ".instance"):
        if not resources.celery and not (home / "history").exists():
            _create_history(home)
        instance = dg.DagsterInstance.from_config(str(home))
    # A cluster's runs may be on other machines, whose processes cannot be seen from here.
    with instance, nullcontext() if resources.celery else _sweeping(instance):
        yield instance


def _create_history(home: Path) -> None:
    with TemporaryDirectory(dir=home) as scratch:
        shutil.copy(home / "dagster.yaml", scratch)
        dg.DagsterInstance.from_config(scratch).dispose()
        for name in ("schedules", "history"):
            if Path(scratch, name).exists() and not (home / name).exists():
                Path(scratch, name).rename(home / name)


def close_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """A run that was killed would stay "started". It, or an interrupted one, would hold the GPU pool for ever."""
    unfinished = dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING])
    for run in instance.get_runs(unfinished):
        for start in instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_START):
            if not _is_running_since(start.get_dagster_event().pid, start.timestamp):
                instance.report_run_failed(run, "The process of this run is gone.")
    for run_id in instance.event_log_storage.get_concurrency_run_ids():
        if (holder := instance.get_run_by_id(run_id)) is None or holder.is_finished:
            instance.event_log_storage.free_concurrency_slots_for_run(run_id)


@contextmanager
def _sweeping(instance: dg.DagsterInstance) -> Iterator[None]:
    """Keep closing abandoned runs, since one may die holding the pool that this block waits for."""
    close_abandoned_runs(instance)
    done = threading.Event()

    def sweep() -> None:
        while not done.wait(_SECONDS_BETWEEN_SWEEPS):
            close_abandoned_runs(instance)

    threading.Thread(target=sweep, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _is_running_since(pid: int | None, moment: float) -> bool:
    try:
        process = psutil.Process(pid)
        return process.create_time() <= moment + 1 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
