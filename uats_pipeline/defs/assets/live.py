"""The asset that shows how the served test is doing. It is read afresh from the sittings each time."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from uats_pipeline.base.checks import Check
from uats_pipeline.defs.assets.metadata import as_metadata
from uats_pipeline.defs.naming import LIVE_TEST, asset_key, group_name
from uats_pipeline.defs.resources.storage import Storage
from uats_pipeline.errors import UatsError
from uats_pipeline.project.facts import stored_facts
from uats_pipeline.project.settings.dataset import Dataset
from uats_pipeline.release.shelf import Shelf

_CHECKS = {
    "sittings_finish": "At least four in five of the sittings that began over a day ago were finished.",
    "exposure_is_within_cap": "No item reaches clearly more students than constraints.max_exposure allows.",
    "no_item_drifts": "No live item has become clearly easier or harder than the release takes it to be.",
}


def live_asset(dataset: Dataset, version: str) -> dg.AssetsDefinition:
    """`version` is the release's, so that the two are marked as out of date together."""
    key = asset_key(dataset.name, LIVE_TEST)

    @dg.asset(
        key=key,
        group_name=group_name(dataset.name),
        deps=[asset_key(dataset.name, "release")],
        description="The volume, item exposure and item drift of the sittings that uats serve has given.",
        code_version=version,
        check_specs=[dg.AssetCheckSpec(name, asset=key, description=promise) for name, promise in _CHECKS.items()],
    )
    def live_test(uats_storage: Storage) -> Iterator[Any]:
        # Imported here, so that a run which only reads the log does not load torch.
        from uats_pipeline.release.release import Release
        from uats_pipeline.serving.watching import watch

        shelf, facts = Shelf(uats_storage.store(dataset).folder), dict[str, Any](release="none")
        checks = [Check(name, True, "There is no current release.") for name in _CHECKS]
        try:
            if current := shelf.current():
                facts, checks = watch(dataset.database, current, Release(shelf.bundle(current)))
        except UatsError as error:
            raise dg.Failure(str(error)) from None
        yield dg.MaterializeResult(metadata=as_metadata(stored_facts(facts)))
        for check in checks:
            metadata = {"result": dg.MetadataValue.text(check.message)}
            yield dg.AssetCheckResult(
                check_name=check.name, passed=check.passed, severity=dg.AssetCheckSeverity.WARN, metadata=metadata
            )

    return live_test
