"""Where served sittings are kept: SQLite in the project, or Postgres. This module loads no torch."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Boolean, Column, Double, Integer, String, Table, Text
from sqlalchemy.exc import SQLAlchemyError

from uats_pipeline.base.files import write_files
from uats_pipeline.errors import UatsError

FORMAT = 1
_SCHEMA, _CREATION_LOCK = sql.MetaData(), 0x75617473
about = Table("uats_about", _SCHEMA, Column("format", Integer, primary_key=True), Column("signing_key", Text))
sections = Table(
    "uats_sections",
    _SCHEMA,
    Column("id", String(32), primary_key=True),
    Column("dataset", Text, nullable=False),
    Column("configuration", Text, nullable=False),
    Column("is_ended", Boolean, nullable=False),
)
sittings = Table(
    "uats_sittings",
    _SCHEMA,
    Column("id", String(32), primary_key=True),
    Column("dataset", Text, nullable=False),
    Column("section", String(32), nullable=False),
    Column("release", Text, nullable=False),
    Column("test", Text, nullable=False),
    Column("student", Text),
    Column("group", Text),
    Column("turn", Integer, nullable=False, doc="How many requests have added answers."),
    Column("saved", Text, nullable=False, doc="As `Sitting.to_json` gives it."),
    Column("started", Double, nullable=False),
    Column("finished", Double),
    Column("answers", Text, doc="Once it is finished: its rows of a log, as JSON."),
    Column("is_ended", Boolean, nullable=False),
    sql.Index("uats_sittings_finished", "dataset", "finished"),
)
replies = Table(
    "uats_replies",
    _SCHEMA,
    Column("sitting", String(32), primary_key=True),
    Column("turn", Integer, primary_key=True),
    Column("answered", Text, nullable=False, doc="The items that the request answered, as JSON."),
    Column("reply", Text, nullable=False),
)


class Database:
    """A dataset's part of one. `url_from` names the environment variable that holds a URL of Postgres."""

    def __init__(self, project_folder: Path, dataset: str, url_from: str | None) -> None:
        self.dataset, self._url_from, self._file = dataset, url_from, project_folder / "sittings" / f"{dataset}.sqlite"

    def open(self) -> tuple[sql.Engine, bytes]:
        """For a server: an engine whose transactions may write, and the key that all its servers sign tokens with."""
        if not self._url_from:
            # The project may be under version control, and these are students' answers.
            write_files({self._file.parent / ".gitignore": b"*\n"})
            if not self._file.exists():
                self._file.touch(0o600)
        engine = self._engine("BEGIN IMMEDIATE")
        with self._plain_errors(), engine.begin() as connection:
            if self._url_from:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_CREATION_LOCK)))
            _SCHEMA.create_all(connection)
            if not connection.execute(sql.select(about)).first():
                connection.execute(about.insert().values(format=FORMAT, signing_key=secrets.token_hex(32)))
            return engine, _about(connection).signing_key.encode()

    def rows(self, query: "sql.Select[*tuple[Any, ...]]") -> list[Any]:
        """Of a query on `sittings`, for this dataset. There are none if it has never been served."""
        if not (self._url_from or self._file.exists()):
            return []
        engine = self._engine("BEGIN")
        try:
            with self._plain_errors(), engine.connect() as connection:
                if not sql.inspect(connection).has_table(sittings.name):
                    return []
                _about(connection)
                return list(connection.execute(query.where(sittings.c.dataset == self.dataset)))
        finally:
            engine.dispose()

    def finished(self) -> tuple[int, float | None]:
        """How many sittings are, and when the last one was."""
        found = self.rows(sql.select(sql.func.count(sittings.c.finished), sql.func.max(sittings.c.finished)))
        return (found[0][0], found[0][1]) if found else (0, None)

    def _engine(self, begin: str) -> sql.Engine:
        if self._url_from:
            scheme, _, rest = os.environ.get(self._url_from, "").partition("://")
            if scheme not in ("postgres", "postgresql", "postgresql+psycopg2"):
                raise UatsError(f"Set the environment variable {self._url_from} to a URL that starts postgresql://")
            with self._plain_errors():
                return sql.create_engine(f"postgresql+psycopg2://{rest}", hide_parameters=True, pool_pre_ping=True)
        engine = sql.create_engine(sql.URL.create("sqlite", database=str(self._file)), hide_parameters=True)

        @sql.event.listens_for(engine, "connect")
        def make_durable(connection: Any, _: object) -> None:
            connection.isolation_level = None
            for pragma in ("busy_timeout = 30000", "journal_mode = WAL", "synchronous = FULL"):
                connection.execute(f"PRAGMA {pragma}")

        # The driver would begin a transaction only at its first write, and so after the reads that it rests on.
        sql.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(begin))
        return engine

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """A driver's own message may quote the URL, and so its password."""
        try:
            yield
        except ModuleNotFoundError:
            raise UatsError(
                'Postgres needs more libraries. In the folder of uats-pipeline, run: pip install ".[cluster]"'
            ) from None
        except UatsError:
            raise
        except (SQLAlchemyError, ValueError) as error:
            place = f"that {self._url_from} names" if self._url_from else str(self._file)
            kind = type(getattr(error, "orig", error)).__name__
            raise UatsError(
                f"The database of sittings {place} could not be used ({kind}). Check that it can be reached and "
                f"written."
            ) from None


def _about(connection: sql.Connection) -> Any:
    row = connection.execute(sql.select(about)).one()
    if row.format > FORMAT:
        raise UatsError("The database of sittings is from a newer version. Upgrade uats-pipeline.")
    return row
