"""The ops that run a stage's steps. None does work that is stored and current, or stores what fails a check."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from inspect import getdoc
from typing import Any

import dagster as dg

from uats_pipeline.defs.assets.source import observation
from uats_pipeline.defs.naming import asset_key, job_name, mapping_key
from uats_pipeline.defs.resources.compute import GPU_POOL, GPU_QUEUE, Compute
from uats_pipeline.defs.resources.storage import NO_VALUES, Storage
from uats_pipeline.errors import UatsError
from uats_pipeline.project.crew import Crew
from uats_pipeline.project.plan import stages
from uats_pipeline.project.settings.dataset import Dataset
from uats_pipeline.project.settings.resources import ResourceSettings
from uats_pipeline.project.step import Stage, Step, StepKind, Until
from uats_pipeline.project.store.results import OutdatedError, Results
from uats_pipeline.project.work import Work


@dataclass(frozen=True)
class StageOps:
    """Which steps there are is settled when the run comes to them, so a job's shape does not depend on the settings."""

    dataset: Dataset
    stage: Stage
    resources: ResourceSettings
    until: Until
    is_standalone: bool

    @property
    def key(self) -> dg.AssetKey:
        return asset_key(self.dataset.name, self.stage.name)

    def invoke(self, kind: StepKind[...], after: Sequence[Any]) -> Any:
        """Add these steps to the graph that is being composed. Returns what a later op waits for."""
        name = kind.work.__name__
        if kind.each is None:
            return self._step_op(kind, len(after)).alias(name)(**waiting_for(after))
        listed = self._listing_op(kind, len(after)).alias(f"list_{name}")(**waiting_for(after))
        return listed.map(lambda one: self._step_op(kind, 1).alias(name)(**waiting_for([one]))).collect()

    def options(self, name: str, inputs: int) -> dict[str, Any]:
        """An op's name must be unique among all datasets, and its inputs only make it wait."""
        ins = waiting_for([dg.In(dg.Nothing)] * inputs)
        return {"name": f"{self.key.to_python_identifier()}__{name}", "ins": ins}

    @contextmanager
    def results(self, storage: Storage, compute: Compute) -> Iterator[Results]:
        """A fault that users can mend becomes a `Failure`, whose message Dagster shows where the run's page opens."""
        try:
            yield Results(storage.store(self.dataset), self.dataset, compute.threads)
        except UatsError as error:
            message = f"{error} {self._remedy(error.step)}" if isinstance(error, OutdatedError) else str(error)
            raise dg.Failure(message) from None

    def _listing_op(self, kind: StepKind[...], inputs: int) -> dg.OpDefinition:
        @dg.op(
            **self.options(f"list_{kind.work.__name__}", inputs),
            out=dg.DynamicOut(dg.Nothing, io_manager_key=NO_VALUES),
            description="Finds the steps of the next op that are out of date.",
        )
        def listing(
            context: dg.OpExecutionContext, uats_storage: Storage, uats_compute: Compute
        ) -> Iterator[dg.DynamicOutput[None]]:
            with self.results(uats_storage, uats_compute) as results:
                steps = kind.steps(self.dataset.settings)
                for step in steps:
                    # An input that is missing is reported here once, and not by every step.
                    results.fingerprint(step)
                # One that a helper has done already still gets its op, so that the run's page shows it.
                outdated = [
                    step
                    for step in steps
                    if not results.is_current(step) or results[step].stamp.get("run") == context.run_id
                ]
            yield from (dg.DynamicOutput(None, mapping_key(step)) for step in outdated)

        return listing

    def _step_op(self, kind: StepKind[...], inputs: int) -> dg.OpDefinition:
        @dg.op(
            **self.options(kind.work.__name__, inputs),
            **self._placement() if kind.trains else {},
            out=dg.Out(dg.Nothing),
            description=str(getdoc(kind.work)).splitlines()[0],
        )
        def running(context: dg.OpExecutionContext, uats_storage: Storage, uats_compute: Compute) -> Iterator[Any]:
            crew = self._crew(context, uats_storage, uats_compute)
            with self.results(uats_storage, uats_compute) as results, ExitStack() as turn:
                step = self._find(kind, context.get_mapping_key())
                for level, text in turn.enter_context(crew.turn_of(step)) if crew else []:
                    context.log.log(level, text)
                if not results.is_current(step):
                    work = Work(results, step, uats_compute.device, context.log)
                    work.notes["run"] = context.run_id
                    failed = work.run()
                    for check in failed:
                        metadata = {
                            "result": dg.MetadataValue.text(check.message),
                            "step": dg.MetadataValue.text(step.name),
                        }
                        yield dg.AssetCheckEvaluation(self.key, check.name, False, metadata, blocking=True)
                    if failed:
                        raise UatsError(failed[0].message)
                if kind.reads_source:
                    yield observation(self.dataset, results.source)
            yield dg.Output(None)

        return running

    def _crew(self, context: dg.OpExecutionContext, storage: Storage, compute: Compute) -> Crew | None:
        """Only for a run that trains, on the CPU, under an executor that is known to use a single process."""
        name = self.dataset.name
        if name not in compute.crews:
            is_in_one_process = self.resources.runs_in_one_process and (
                self.is_standalone or context.job_name == job_name(name)
            )
            plan = context.run.execution_plan_snapshot_id if is_in_one_process else None
            planned = context.instance.get_execution_plan_snapshot(plan).step_keys_to_execute if plan else []
            chosen = [
                stage
                for stage in stages(self.until)
                if f"{asset_key(name, stage.name).to_python_identifier()}.record" in planned
            ]
            steps, crew = [step for stage in chosen for step in stage.steps(self.dataset.settings)], None
            wants_help = self.resources.compute.parallel_steps == "auto" and any(step.kind.trains for step in steps)
            if wants_help and _is_on_cpu(compute.device):
                crew = Crew(
                    lambda: Results(storage.store(self.dataset), self.dataset, compute.threads), steps, context.run_id
                )
                crew.grow()
            compute.crews[name] = crew
        return compute.crews[name]

    def _find(self, kind: StepKind[...], key: str | None) -> Step:
        for step in kind.steps(self.dataset.settings):
            if key in (None, mapping_key(step)):
                return step
        raise UatsError(
            f"The settings of {self.dataset.name} changed during this run. Reload the definitions, and run it again."
        )

    def _placement(self) -> dict[str, Any]:
        """What limits how many steps train at once. On a cluster, it is the workers that listen to the queue."""
        if self.resources.celery:
            return {"tags": {"dagster-celery/queue": GPU_QUEUE}}
        return {} if self.resources.compute.device == "cpu" else {"pool": GPU_POOL}

    def _remedy(self, step: Step) -> str:
        stage = next(stage for stage in stages() if step.kind in stage.kinds)
        return f"Materialize {self.dataset.name}/{stage.name} first, or choose Materialize unsynced."


def _is_on_cpu(device: str) -> bool:
    import torch

    return device == "cpu" or (device == "auto" and not torch.cuda.is_available())


def waiting_for(inputs: Sequence[Any]) -> dict[str, Any]:
    return {f"after_{number}": each for number, each in enumerate(inputs)}
