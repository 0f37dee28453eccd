"""A run that was killed cannot say so. Left open, it would hold back schedules, and the GPU pool, for ever."""

import time
from contextlib import AbstractContextManager

import dagster as dg
import psutil

from uats_pipeline.defs.background import repeating

_SECONDS_BETWEEN_BEATS = 10
_LONGEST_SILENCE_S = 120
# A queued run has no process yet: the daemon gives it one.
WITH_A_PROCESS = [getattr(dg.DagsterRunStatus, name) for name in ("NOT_STARTED", "STARTING", "STARTED", "CANCELING")]


def heartbeat(instance: dg.DagsterInstance, run_id: str) -> AbstractContextManager[None]:
    """Show other machines that this run's process lives, while the block runs."""
    # Not in a tag, since Dagster writes one by saving the whole run, which could undo a change of its status.
    return repeating(
        lambda: instance.run_storage.set_cursor_values({_key(run_id): str(time.time())}), _SECONDS_BETWEEN_BEATS
    )


def close_abandoned_runs(instance: dg.DagsterInstance, *, on_cluster: bool) -> None:
    for record in instance.get_run_records(dg.RunsFilter(statuses=WITH_A_PROCESS)):
        if _is_alive(instance, record, on_cluster):
            continue
        # It may have ended, and its process with it, since the list was read.
        run = instance.get_run_by_id(record.dagster_run.run_id)
        if run and run.status == record.dagster_run.status:
            close = instance.report_run_canceled if run.status.name == "CANCELING" else instance.report_run_failed
            close(run, "The process of this run is gone.")
    for run_id in instance.event_log_storage.get_concurrency_run_ids():
        if (holder := instance.get_run_by_id(run_id)) is None or holder.is_finished:
            instance.event_log_storage.free_concurrency_slots_for_run(run_id)


def _is_alive(instance: dg.DagsterInstance, record: dg.RunRecord, on_cluster: bool) -> bool:
    """A process is known once its run has started, and can be seen only on this machine. Silence tells of the rest."""
    run_id = record.dagster_run.run_id
    if not on_cluster and (starts := instance.all_logs(run_id, of_type=dg.DagsterEventType.RUN_START)):
        return _is_running_since(starts[-1].get_dagster_event().pid, starts[-1].timestamp)
    beats = instance.run_storage.get_cursor_values({_key(run_id)}).values()
    return time.time() - max([record.update_timestamp.timestamp(), *map(float, beats)]) < _LONGEST_SILENCE_S


def _is_running_since(pid: int | None, moment: float) -> bool:
    try:
        process = psutil.Process(pid)
        return process.create_time() <= moment + 1 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _key(run_id: str) -> str:
    return f"uats/heartbeat/{run_id}"
