"""The response log, as stored in a dataset's folder."""

from importlib.metadata import version
from typing import Any

import pandas as pd
import pyarrow as pa

from uats_pipeline.ingest.log import ResponseLog
from uats_pipeline.ingest.settings import ReadSettings
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.store import Content, Store, fingerprint

LOG_STEP = "responses"
_READING_KEYS = (*ReadSettings.model_fields, "source", "items", "simulate")


class StoredLog:
    def __init__(self, store: Store, dataset: Dataset) -> None:
        self._store = store
        self._stamp = fingerprint(version("uats-pipeline"), dataset.values(*_READING_KEYS))

    def save(self, log: ResponseLog, statistics: dict[str, float]) -> None:
        files: dict[str, Content] = {
            "responses.parquet": log.responses,
            "items.parquet": with_text_lists(log.items),
            "audit.parquet": log.audit,
            "set_aside.parquet": log.set_aside,
            "sources.parquet": log.sources,
            "statistics.json": statistics,
            # The project may be under version control, and these are students' answers.
            ".gitignore": b"*\n",
        }
        self._store.save(LOG_STEP, self._stamp, files, hash_contents=True)

    def contents(self) -> str:
        """A fingerprint of the stored log, which every later step's fingerprint starts from."""
        return fingerprint(self._stamp, self._store.require(LOG_STEP, self._stamp)["contents"])

    def table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        self._store.require(LOG_STEP, self._stamp)
        return self._store.table(f"{name}.parquet", columns)

    def statistics(self) -> dict[str, Any]:
        self._store.require(LOG_STEP, self._stamp)
        return self._store.record("statistics.json")


def with_text_lists(table: pd.DataFrame) -> pa.Table:
    """Keeps a column of lists typed as text when every list in it is empty."""
    converted = pa.Table.from_pandas(table, preserve_index=False)
    text_list = pa.list_(pa.string())
    return converted.cast(
        pa.schema(field.with_type(text_list) if pa.types.is_list(field.type) else field for field in converted.schema)
    )
