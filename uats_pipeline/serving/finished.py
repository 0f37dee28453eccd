"""Finished sittings as a log."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import sqlalchemy as sql

from uats_pipeline.ingest.log import ResponseLog
from uats_pipeline.ingest.reader import read_unchecked
from uats_pipeline.ingest.settings import ReadSettings
from uats_pipeline.serving.database import Database, sittings

_ANSWER = ["item_id", "score", "max_score", "option", "response_time_s"]
_NAME = "served sittings"


def finished_answers(database: Database, release: str | None = None, latest: int | None = None) -> pd.DataFrame:
    """One row per answer, with the sitting's `test`.

    Each sitting is a student of its own, since ability may change between two sittings of one person.
    """
    query = sql.select(*sittings.c["id", "test", "group", "answers"]).where(sittings.c.finished.is_not(None))
    query = query.where(sittings.c.release == release) if release else query
    rows = [
        (f"sitting-{identifier}", test, group, order, *answer)
        for identifier, test, group, answers in database.rows(query.order_by(sittings.c.finished.desc()).limit(latest))
        for order, answer in enumerate(json.loads(answers), 1)
    ]
    return pd.DataFrame(rows, columns=["student_id", "test", "group", "order", *_ANSWER])


def as_log(answers: pd.DataFrame, settings: ReadSettings | None = None) -> ResponseLog:
    """`settings` may have rules for scoring, and none for the layout."""
    table = answers.drop(columns="test").sort_values(["student_id", "order"]).dropna(axis=1, how="all")
    log = read_unchecked(table, None, settings or ReadSettings(), Path())
    examples = log.audit["example"].str.replace("DataFrame", _NAME)
    return replace(log, sources=log.sources.assign(file=_NAME), audit=log.audit.assign(example=examples))
