"""The response log."""

from dataclasses import replace

import pandas as pd

from uats_pipeline.base.encoding import Content
from uats_pipeline.errors import UatsError, listed
from uats_pipeline.ingest.checks import LOG_CHECKS, check_log
from uats_pipeline.ingest.log import RESPONSE_SCHEMA, ResponseLog, public_sources
from uats_pipeline.ingest.reader import read_unchecked
from uats_pipeline.ingest.settings import ReadSettings
from uats_pipeline.ingest.simulator import simulate_log
from uats_pipeline.project.step import Stage, step
from uats_pipeline.project.store.lineage import hash_if_unchanged, keep_earlier_keys
from uats_pipeline.project.store.names import GIVEN_BANK, LOG
from uats_pipeline.project.work import Product, Work


@step(
    LOG,
    settings=lambda settings: [
        *ReadSettings.model_fields,
        *("source", "items", "simulate", "bank", "learn_from_sittings"),
        *["seed"] * bool(settings.bank and not settings.source),
    ],
    checks=LOG_CHECKS,
    reads_source=True,
    in_root=True,
)
def log(work: Work) -> Product:
    """One row per student and item, with the audit."""
    served = _served(work) if work.settings.learn_from_sittings else None
    read, files = _read_with_bank(work, served) if work.settings.bank else (_read(work).followed_by(served), {})
    checks = check_log(read, work.settings.max_unreadable_share)
    if not all(check.passed for check in checks):
        return Product({}, checks=checks)
    keep_earlier_keys(work.store)
    if known_as := hash_if_unchanged(work.store, read.responses, read.items):
        work.notes["data_hash"] = known_as
    tables, statistics = ("responses", "items", "audit", "set_aside", "sources"), read.statistics()
    # The project may be under version control, and these are students' answers.
    files |= {".gitignore": b"*\n", "statistics.json": statistics}
    files |= {f"{name}.parquet": getattr(read, name) for name in tables}
    notes = {field.name: field.metadata[b"doc"].decode() for field in RESPONSE_SCHEMA}
    return Product(
        files,
        read.responses,
        statistics | {"audit": read.audit, "sources": public_sources(read.sources)},
        checks,
        notes,
    )


RESPONSES = Stage(
    "responses",
    "The source as one checked response per student and item, with an audit of every row that was set aside.",
    "responses",
    [],
    [[log]],
)


def _read(work: Work, maxima: pd.DataFrame | None = None) -> ResponseLog:
    settings = work.settings
    if settings.simulate:
        return simulate_log(settings.simulate)
    fields = ReadSettings.model_fields
    given = {key: getattr(settings, key) for key in fields if getattr(settings, key) != fields[key].default}
    rules = ReadSettings.model_construct(**given)
    return read_unchecked(settings.source, settings.items, rules, work.project_folder, maxima)


def _served(work: Work) -> ResponseLog | None:
    from uats_pipeline.serving.finished import as_log, finished_answers

    answers, settings = finished_answers(work.database), work.settings
    rules = ReadSettings(credit_needed=settings.credit_needed, max_time_s=settings.max_time_s)
    return as_log(answers, rules) if len(answers) else None


def _read_with_bank(work: Work, served: ResponseLog | None) -> tuple[ResponseLog, dict[str, Content]]:
    """The log, with all the bank's items in its item table, and the bank's files."""
    # Imported here, so that reading a log alone does not load torch.
    from uats_pipeline.exchange.reading import read_from
    from uats_pipeline.exchange.simulated_log import simulate_answers
    from uats_pipeline.models.anchoring.fit import merged_items
    from uats_pipeline.release.inventory import Inventory

    settings, given = work.settings, work.settings.bank
    assert given is not None
    bank = read_from(work.project_folder, given.source, given.scaling, settings.items, given.partial_credit)
    bank = bank.of_rows(bank.items["item_id"].argsort().to_numpy())
    if settings.source:
        has_marks = bank.has_partial_credit
        read = _read(work, bank.items.loc[has_marks, ["item_id", "max_score"]] if has_marks.any() else None)
        if not read.responses["item_id"].isin(bank.items["item_id"]).any():
            raise UatsError(
                f"The log's items ({listed(read.responses['item_id'].unique(), 3)}) are none of the bank's "
                f"({listed(bank.items['item_id'], 3)}). Use the same ids in both."
            )
        read = replace(read, items=merged_items(read.items, bank.items)).followed_by(served)
    elif served:
        read = replace(served, items=merged_items(bank.items, served.items))
    else:
        read = simulate_answers(bank, given.students, settings.seed)
    return read, Inventory.of_bank(bank, read.items, []).pack(GIVEN_BANK)
