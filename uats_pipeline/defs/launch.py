"""Run one dataset's job from the command line, and follow it step by step."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import dagster as dg
from dagster._core.execution.api import execute_run_iterator
from dagster_shared.error import SerializableErrorInfo

from uats_pipeline.defs.background import repeating
from uats_pipeline.defs.build import build_job
from uats_pipeline.defs.naming import QUIET
from uats_pipeline.errors import UatsError
from uats_pipeline.files import storage_fault
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.resources import ResourceSettings

_SECONDS_BETWEEN_READS = 0.5


@dataclass(frozen=True)
class Listener:
    """A step is named by its asset key below the dataset. `on_message` takes it, a logging level and the text."""

    on_plan: Callable[[int], None]
    on_start: Callable[[str], None]
    on_done: Callable[[str], None]
    on_message: Callable[[str, int, str], None]


def launch(
    instance: dg.DagsterInstance,
    dataset: Dataset,
    resources: ResourceSettings,
    only: list[str],
    listener: Listener,
) -> None:
    """Materialize these steps of the dataset. A failed step becomes one `UatsError`, when the run has ended."""
    arguments = (
        str(dataset.folder),
        resources.model_dump(mode="json"),
        dataset.name,
        # URLs go whole, since the step that reads them needs their secrets. Dagster does not store these arguments.
        dataset.settings.model_dump(mode="json"),
        only,
    )
    job = dg.build_reconstructable_job(build_job.__module__, build_job.__name__, arguments)  # type: ignore[arg-type]
    definition = job.get_definition()
    steps = {
        asset.op.name: "/".join(asset.key.path[1:])
        for asset in definition.asset_layer.asset_graph.assets_defs
        if asset.is_materializable
    }
    listener.on_plan(len(steps))
    run = instance.create_run_for_job(definition, run_config=QUIET)
    catch_up = _reader(instance, run.run_id, steps, listener)

    failures: list[dg.DagsterEvent] = []
    with (
        repeating(catch_up, _SECONDS_BETWEEN_READS),
        closing(execute_run_iterator(job, run, instance)) as events,  # type: ignore[type-var]
    ):
        for event in events:
            if event.is_step_success:
                catch_up()
                listener.on_done(steps[str(event.step_key)])
            elif event.is_failure or event.event_type == dg.DagsterEventType.RUN_CANCELED:
                failures.append(event)
    catch_up()
    if failures:
        raise UatsError(_explain(failures[0], steps))


def _reader(instance: dg.DagsterInstance, run_id: str, steps: dict[str, str], listener: Listener) -> Callable[[], None]:
    """Passes on what is new in the run's history, the one place that every process and machine writes to at once."""
    cursor, lock = None, threading.Lock()

    def catch_up() -> None:
        nonlocal cursor
        with lock:
            news = instance.get_records_for_run(run_id, cursor)
            cursor = news.cursor
            for entry in (record.event_log_entry for record in news.records):
                if entry.dagster_event_type == dg.DagsterEventType.STEP_START:
                    listener.on_start(steps[str(entry.step_key)])
                elif not entry.is_dagster_event and entry.level in (logging.INFO, logging.WARNING):
                    listener.on_message(steps.get(str(entry.step_key), ""), entry.level, entry.user_message)

    return catch_up


def _explain(failure: dg.DagsterEvent, steps: dict[str, str]) -> str:
    error: SerializableErrorInfo | None = getattr(failure.event_specific_data, "error", None)
    report = ""
    while error and error.cause and error.cls_name != UatsError.__name__:
        report, error = error.message, error.cause
    if error is None:
        return str(failure.message)
    if error.cls_name == UatsError.__name__:
        return error.message.split(": ", 1)[1].strip()
    if error.cls_name in ("DagsterExecutionInterruptedError", "KeyboardInterrupt"):
        raise KeyboardInterrupt
    if fault := storage_fault(report + error.message):
        return str(fault)
    subject = f"The step {steps[failure.step_key]}" if failure.step_key else "The run"
    first_line = error.message.strip().splitlines()[0]
    return f"{subject} failed with {first_line}. The run's page in `uats ui` has the details."
