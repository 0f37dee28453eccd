"""Retraining left alone: a dataset's cron schedule, and a sensor on its files. Both run only if something changed."""

import json
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import dagster as dg

from uats_pipeline.defs.abandoned import WITH_A_PROCESS, close_abandoned_runs
from uats_pipeline.defs.naming import LIVE_TEST, asset_key, group_name, job_name
from uats_pipeline.errors import UatsError
from uats_pipeline.project.folder import Project
from uats_pipeline.project.plan import plan
from uats_pipeline.project.settings.dataset import Dataset
from uats_pipeline.project.settings.resources import ResourceSettings
from uats_pipeline.project.store.stamps import fingerprint

_BUSY = "A run of this dataset is still in progress."
_UNCHANGED = "The data, the settings and the code are unchanged since the last run."
_LONGEST_PAUSE_S = 24 * 3600
# How far the sensor has come with the files as they are now.
_TRIED, _DONE = "tried", "done"


def automation(
    project: Project, resources: ResourceSettings, dataset: Dataset
) -> Iterator[dg.ScheduleDefinition | dg.SensorDefinition]:
    settings, name, job = dataset.settings, group_name(dataset.name), job_name(dataset.name)

    def decide(instance: dg.DagsterInstance, tags: dict[str, str]) -> dg.RunRequest | dg.SkipReason:
        if _is_in_progress(instance, dataset):
            return dg.SkipReason(_BUSY)
        # Read again, because a run will load the file as it is now.
        now = project.dataset(dataset.name)
        if absence := now.describe_absence():
            return dg.SkipReason(absence)
        if not (outdated := project.results(now, resources).outdated(plan(now.settings))):
            return dg.SkipReason(_UNCHANGED)
        return dg.RunRequest(
            tags=tags | {"uats/reason": "data" if outdated[0].kind.reads_source else "settings or code"}
        )

    def on_tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        close_abandoned_runs(context.instance, on_cluster=bool(resources.celery))
        return decide(context.instance, {})

    def on_look(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """A file that is still being copied is left until two looks in a row find it the same."""
        seen, phase = json.loads(context.cursor or "[null, null]")
        state = fingerprint(dataset.file_states())
        if state != seen:
            context.update_cursor(json.dumps([state, None]))
            return dg.SkipReason("Waiting for the files to settle.")
        close_abandoned_runs(context.instance, on_cluster=bool(resources.celery))
        # Corrected settings make it a new attempt, which need not wait.
        attempt = {"uats/attempt": fingerprint(state, project.dataset(dataset.name).values())}
        tries = context.instance.get_run_records(dg.RunsFilter(job_name=job, tags=attempt)) if phase == _TRIED else []
        if phase == _DONE or (tries and tries[0].dagster_run.is_success):
            context.update_cursor(json.dumps([state, _DONE]))
            return dg.SkipReason("The files have not changed.")
        outcome = _pause_after(tries, settings.watch_interval_s) or decide(context.instance, attempt)
        if isinstance(outcome, dg.RunRequest):
            context.update_cursor(json.dumps([state, _TRIED]))
        elif outcome.skip_message == _UNCHANGED:
            context.update_cursor(json.dumps([state, _DONE]))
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
    if settings.learn_from_sittings:
        yield dg.ScheduleDefinition(
            name=f"{name}_live_test_schedule",
            target=dg.AssetSelection.assets(asset_key(dataset.name, LIVE_TEST)),
            cron_schedule="@hourly",
            default_status=dg.DefaultScheduleStatus.RUNNING,
            description="Brings the live test's figures and checks up to date.",
        )
    if settings.source or settings.bank or settings.learn_from_sittings:
        yield dg.SensorDefinition(
            name=f"{name}_files",
            job_name=job,
            evaluation_fn=on_look,
            minimum_interval_seconds=settings.watch_interval_s,
            default_status=dg.DefaultSensorStatus.RUNNING if settings.watch else dg.DefaultSensorStatus.STOPPED,
            description="Retrains when the dataset's files have changed, or enough sittings have finished.",
        )


def _is_in_progress(instance: dg.DagsterInstance, dataset: Dataset) -> bool:
    """A run from an asset's page belongs to a job of Dagster's own, so it is known by the assets that it plans."""
    for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED, *WITH_A_PROCESS])):
        planned = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
        keys = [*(run.asset_selection or []), *(record.asset_key for record in planned.records)]
        if run.job_name == job_name(dataset.name) or any(key and key.has_prefix([dataset.name]) for key in keys):
            return True
    return False


def _pause_after(tries: Sequence[dg.RunRecord], interval_s: int) -> dg.SkipReason | None:
    """A fault may pass, or may be in the file, so each failure makes the wait longer. The latest try comes first."""
    if not tries:
        return None
    if not tries[0].dagster_run.is_finished:
        return dg.SkipReason(_BUSY)
    ended = tries[0].end_time or tries[0].update_timestamp.timestamp()
    due = ended + min(interval_s * 4 ** (len(tries) - 1), _LONGEST_PAUSE_S)
    if time.time() >= due:
        return None
    ending = "was cancelled" if tries[0].dagster_run.status == dg.DagsterRunStatus.CANCELED else "failed"
    return dg.SkipReason(
        f"The sensor's last run on these files {ending}. It tries again after "
        f"{datetime.fromtimestamp(due, UTC):%Y-%m-%d %H:%M:%S} UTC, or once the files or the settings change."
    )
