"""The project's own Dagster instance, whose history `uats run` and `uats ui` share."""

import os
import shutil

import dagster as dg
import psutil

from uats_pipeline.project.files import replacing
from uats_pipeline.project.folder import Project


def open_instance(project: Project) -> dg.DagsterInstance:
    """Also makes it this process's `DAGSTER_HOME`, so that child processes find it."""
    home = project.folder / ".dagster"
    with replacing(home / "dagster.yaml") as copy:
        shutil.copyfile(project.folder / "dagster.yaml", copy)
    (home / ".gitignore").write_text("*\n")
    os.environ["DAGSTER_HOME"] = str(home)
    instance = dg.DagsterInstance.from_config(str(home))
    _close_abandoned_runs(instance)
    return instance


def _close_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """A run that was killed would stay "started" and hold the GPU pool for ever."""
    unfinished = dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING])
    for run in instance.get_runs(unfinished):
        for start in instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_START):
            if not _is_running_since(start.get_dagster_event().pid, start.timestamp):
                instance.report_run_failed(run, "The process of this run is gone.")
                instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)


def _is_running_since(pid: int | None, moment: float) -> bool:
    try:
        process = psutil.Process(pid)
        return process.create_time() <= moment + 1 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
