"""Run one dataset's job from the command line, and follow it step by step."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
from dagster._core.execution.api import execute_run_iterator
from dagster_shared.error import SerializableErrorInfo

from uats_pipeline.defs.build import build_job
from uats_pipeline.defs.naming import QUIET
from uats_pipeline.errors import UatsError
from uats_pipeline.files import disk_full, is_disk_full
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.resources import ResourceSettings


@dataclass(frozen=True)
class Listener:
    """A step is named by its asset key below the dataset. `on_message` takes a logging level and the text."""

    on_plan: Callable[[int], None]
    on_start: Callable[[str], None]
    on_done: Callable[[str], None]
    on_message: Callable[[int, str], None]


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
        dataset.values(),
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
    instance.add_event_listener(run.run_id, lambda entry: _pass_on(entry, listener))

    failures: list[str] = []
    with closing(execute_run_iterator(job, run, instance)) as events:  # type: ignore[type-var]
        for event in events:
            if event.is_step_start:
                listener.on_start(steps[str(event.step_key)])
            elif event.is_step_success:
                listener.on_done(steps[str(event.step_key)])
            elif event.is_step_failure:
                failures.append(_explain(event.step_failure_data.error, steps[str(event.step_key)]))
            elif event.is_job_failure or event.event_type == dg.DagsterEventType.RUN_CANCELED:
                failures.append(str(event.message))
    if failures:
        raise UatsError(failures[0])


def _pass_on(entry: dg.EventLogEntry, listener: Listener) -> None:
    if not entry.is_dagster_event and entry.level in (logging.INFO, logging.WARNING):
        listener.on_message(entry.level, entry.user_message)


def _explain(error: SerializableErrorInfo | None, step: str) -> str:
    while error and error.cause and error.cls_name != UatsError.__name__:
        error = error.cause
    if error is None:
        return f"The step {step} failed."
    if error.cls_name == UatsError.__name__:
        return error.message.split(": ", 1)[1].strip()
    if error.cls_name in ("DagsterExecutionInterruptedError", "KeyboardInterrupt"):
        raise KeyboardInterrupt
    if is_disk_full(error.message):
        return str(disk_full(Path.cwd()))
    first_line = error.message.strip().splitlines()[0]
    return f"The step {step} failed with {first_line}. The run's page in `uats ui` has the details."
