"""Retraining left alone: a dataset's cron schedule, and a sensor on its files. Both run only if something changed."""

import json
from collections.abc import Iterator

import dagster as dg

from uats_pipeline.defs.instance import close_abandoned_runs
from uats_pipeline.defs.naming import group_name, job_name
from uats_pipeline.errors import UatsError
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.folder import Project
from uats_pipeline.project.resources import ResourceSettings
from uats_pipeline.project.step import LOG
from uats_pipeline.project.store import fingerprint

_UNFINISHED = [getattr(dg.DagsterRunStatus, name) for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED")]
_BUSY = "A run of this dataset is still in progress."


def automation(
    project: Project, resources: ResourceSettings, dataset: Dataset
) -> Iterator[dg.ScheduleDefinition | dg.SensorDefinition]:
    settings, name, job = dataset.settings, group_name(dataset), job_name(dataset)

    def decide(instance: dg.DagsterInstance) -> dg.RunRequest | dg.SkipReason:
        if not resources.celery:
            close_abandoned_runs(instance)
        if instance.get_runs_count(dg.RunsFilter(job_name=job, statuses=_UNFINISHED)):
            return dg.SkipReason(_BUSY)
        # Read again, because a run will load the file as it is now.
        now = project.dataset(dataset.name)
        if absence := now.describe_absence():
            return dg.SkipReason(absence)
        if not (outdated := project.results(now, resources).outdated()):
            return dg.SkipReason("The data, the settings and the code are unchanged since the last run.")
        return dg.RunRequest(tags={"uats/reason": "data" if LOG in outdated else "settings or code"})

    def on_tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        return decide(context.instance)

    def on_look(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """A file that is still being copied is left until two looks in a row find it the same."""
        seen, handled = json.loads(context.cursor or "[null, null]")
        state = fingerprint([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in dataset.files()])
        if state == handled:
            return dg.SkipReason("The files have not changed.")
        outcome = decide(context.instance) if state == seen else dg.SkipReason("Waiting for the files to settle.")
        is_handled = state == seen and getattr(outcome, "skip_message", None) != _BUSY
        context.update_cursor(json.dumps([state, state if is_handled else handled]))
        return outcome

    if settings.schedule:
        try:
            yield dg.ScheduleDefinition(
                name=f"{name}_schedule",
                job_name=job,
                cron_schedule=settings.schedule,
                execution_timezone=settings.timezone,
                execution_fn=on_tick,
                default_status=dg.DefaultScheduleStatus.RUNNING,
                description="Retrains, unless the data, the settings and the code are unchanged.",
            )
        except dg.DagsterInvalidDefinitionError:
            raise UatsError(
                f"The schedule of {dataset.name} is not valid. Give five cron fields in quotes, such as '0 3 * * 1', "
                "and a timezone such as Europe/Oslo."
            ) from None
    if settings.source:
        yield dg.SensorDefinition(
            name=f"{name}_files",
            job_name=job,
            evaluation_fn=on_look,
            minimum_interval_seconds=settings.watch_interval_s,
            default_status=dg.DefaultSensorStatus.RUNNING if settings.watch else dg.DefaultSensorStatus.STOPPED,
            description="Retrains when the dataset's files have changed.",
        )
