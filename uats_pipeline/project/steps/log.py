"""The response log."""

from uats_pipeline.encoding import Content
from uats_pipeline.errors import UatsError
from uats_pipeline.ingest.checks import check_log
from uats_pipeline.ingest.log import ResponseLog
from uats_pipeline.ingest.reader import read_unchecked
from uats_pipeline.ingest.simulator import simulate_log
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.lineage import keep_earlier_keys
from uats_pipeline.project.work import Product, Work


def responses(work: Work) -> Product:
    log = _read(work.dataset)
    checks = check_log(log, work.settings.max_unreadable_share)
    if not all(check.passed for check in checks):
        return Product({}, checks=checks)
    keep_earlier_keys(work.results.store)
    tables, statistics = ("responses", "items", "audit", "set_aside", "sources"), log.statistics()
    # The project may be under version control, and these are students' answers.
    files: dict[str, Content] = {".gitignore": b"*\n", "statistics.json": statistics}
    files |= {f"{name}.parquet": getattr(log, name) for name in tables}
    return Product(files, log.responses, statistics | {"audit": log.audit, "sources": log.sources}, checks)


def _read(dataset: Dataset) -> ResponseLog:
    settings = dataset.settings
    if settings.simulate:
        return simulate_log(settings.simulate)
    if absence := dataset.describe_absence():
        raise UatsError(absence)
    return read_unchecked(settings.source, settings.items, settings, dataset.folder)
