"""The response log."""

import dagster as dg

from uats_pipeline.defs.checks import Outcome, gate
from uats_pipeline.defs.metadata import describe_table, small_table
from uats_pipeline.defs.naming import placed
from uats_pipeline.defs.resources.storage import Storage
from uats_pipeline.errors import UatsError
from uats_pipeline.ingest.checks import LOG_CHECKS, check_log
from uats_pipeline.ingest.log import RESPONSE_SCHEMA, ResponseLog
from uats_pipeline.ingest.reader import read_unchecked
from uats_pipeline.ingest.simulator import simulate_log
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.stored_log import LOG_STEP, StoredLog


def log_asset(dataset: Dataset) -> dg.AssetsDefinition:
    settings = dataset.settings
    about = {"about": settings.description, "how to get the data": settings.how_to_get}

    @dg.asset(
        **placed(dataset, LOG_STEP, checks=LOG_CHECKS),
        description=f"One row per {'simulated ' * bool(settings.simulate)}student and item, with the audit.",
        metadata={label: dg.MetadataValue.text(text) for label, text in about.items() if text},
        kinds={"duckdb", "parquet"},
    )
    def responses(storage: Storage) -> Outcome:
        log = _read(dataset)
        checks = yield from gate(check_log(log, settings.max_unreadable_share))
        statistics = log.statistics()
        StoredLog(storage.store(dataset), dataset).save(log, statistics)
        audit = {"audit": small_table(log.audit), "sources": small_table(log.sources)}
        yield dg.MaterializeResult(
            metadata=describe_table(log.responses, RESPONSE_SCHEMA) | statistics | audit, check_results=checks
        )

    return responses


def _read(dataset: Dataset) -> ResponseLog:
    settings = dataset.settings
    if settings.simulate:
        return simulate_log(settings.simulate)
    if absence := dataset.describe_absence():
        raise UatsError(absence)
    return read_unchecked(settings.source, settings.items, settings, dataset.folder)
