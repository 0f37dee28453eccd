"""The asset of one step. It does no work if what is stored is current, and stores nothing that fails a check."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from uats_pipeline.checks import Check, require
from uats_pipeline.defs.assets.metadata import describe, earlier_metadata
from uats_pipeline.defs.naming import asset_key, group_name
from uats_pipeline.defs.resources.compute import GPU_POOL, GPU_QUEUE, Compute
from uats_pipeline.defs.resources.storage import Storage
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.resources import ResourceSettings
from uats_pipeline.project.results import Results
from uats_pipeline.project.step import LOG, PAGES, Step
from uats_pipeline.project.work import Work


def step_asset(dataset: Dataset, step: Step, resources: ResourceSettings, storage: Storage) -> dg.AssetsDefinition:
    key, settings = asset_key(dataset, step.name), dataset.settings
    about = {"about": settings.description, "how to get the data": settings.how_to_get} if step.name == LOG else {}
    # On the definition too, since a run from the command line does not know the UI's address.
    link = storage.link(dataset.name, PAGES[step.name]) if step.name in PAGES else {}

    @dg.asset(
        key=key,
        group_name=group_name(dataset),
        deps=[asset_key(dataset, earlier) for earlier in dict.fromkeys(step.after)],
        description=step.description,
        metadata={label: dg.MetadataValue.text(text) for label, text in about.items() if text} | link,
        check_specs=[
            dg.AssetCheckSpec(name, asset=key, description=description, blocking=name in step.checks)
            for name, description in {**step.checks, **step.advice}.items()
        ],
        **_placement(resources) if step.trains else {},
    )
    def asset(
        context: dg.AssetExecutionContext, storage: Storage, compute: Compute
    ) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
        results = Results(storage.store(dataset), dataset, compute.threads)
        work = Work(results, step.name, compute.device, context.log)
        if is_reused := results.is_current(step.name):
            stored = results[step.name]
            checks = [Check(**check) for check in stored.stamp["checks"]]
            metadata = earlier_metadata(context, key, stored.contents)
        else:
            product = work.run()
            checks = product.checks
            if not all(check.passed for check in checks if check.name in step.checks):
                yield from _results(checks, step)
                require(checks)
            stored, metadata = results.store.open(step.name), describe(product, work)
        yield dg.MaterializeResult(
            metadata=metadata | storage.links(stored) | {"reused": is_reused},
            check_results=_results(checks, step),
            data_version=dg.DataVersion(stored.contents),
        )

    return asset


def _placement(resources: ResourceSettings) -> dict[str, Any]:
    """What limits how many steps train at once. On a cluster, it is the workers that listen to the queue."""
    if resources.celery:
        return {"op_tags": {"dagster-celery/queue": GPU_QUEUE}}
    return {} if resources.compute.device == "cpu" else {"pool": GPU_POOL}


def _results(checks: list[Check], step: Step) -> list[dg.AssetCheckResult]:
    return [
        dg.AssetCheckResult(
            check_name=check.name,
            passed=check.passed,
            severity=dg.AssetCheckSeverity.ERROR if check.name in step.checks else dg.AssetCheckSeverity.WARN,
            metadata={"result": dg.MetadataValue.text(check.message)},
        )
        for check in checks
    ]
