"""A dataset's source files, as the asset that its graph starts from."""

import dagster as dg

from uats_pipeline.defs.naming import SOURCE, asset_key, group_name
from uats_pipeline.project.settings.dataset import Dataset

_UNKNOWN = "unknown"


def source_asset(dataset: Dataset) -> dg.SourceAsset:
    settings = dataset.settings
    about = {"About": settings.description, "How to get the data": settings.how_to_get}
    what = (
        "Simulated students and their answers" if settings.simulate else "The response logs, and any item table or bank"
    )

    @dg.observable_source_asset(
        key=asset_key(dataset.name, SOURCE),
        group_name=group_name(dataset.name),
        description=f"{what}, as the dataset's file in assets/ names them.",
        metadata={label: dg.MetadataValue.text(text) for label, text in about.items() if text},
    )
    def source() -> dg.DataVersion:
        return dg.DataVersion(dataset.source_checksum() or _UNKNOWN)

    return source


def observation(dataset: Dataset, checksum: str | None) -> dg.AssetObservation:
    """Of the files that a run has just read, so that observing them later finds a change only if there is one."""
    tags = {"dagster/data_version": checksum or _UNKNOWN, "dagster/data_version_is_user_provided": "true"}
    return dg.AssetObservation(asset_key(dataset.name, SOURCE), tags=tags)
