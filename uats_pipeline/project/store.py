"""One dataset's folder of results: Parquet, JSON, safetensors and HTML, and never pickle.

Each step stamps what it stores with a fingerprint of the data and settings behind it. A reader that expects
another fingerprint is refused, so results of different data or settings are never combined, even when assets
are materialized one at a time.
"""

import hashlib
import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from uats_pipeline.errors import UatsError
from uats_pipeline.project.files import replacing

Content: TypeAlias = pd.DataFrame | pa.Table | dict[str, Any] | bytes


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def save(self, step: str, stamp: str, files: dict[str, Content], *, hash_contents: bool = False) -> None:
        """Write a step's files. None replaces an earlier one until all are written."""
        record = {"fingerprint": stamp}
        with ExitStack() as replacements:
            written = [replacements.enter_context(replacing(self.folder / name)) for name in files]
            for path, content in zip(written, files.values(), strict=True):
                _write(path, content)
            if hash_contents:
                record["contents"] = fingerprint(*map(_file_hash, written))
            self._stamp_path(step).unlink(missing_ok=True)
        with replacing(self._stamp_path(step)) as path:
            _write(path, record)

    def require(self, step: str, stamp: str | None = None) -> dict[str, str]:
        """The step's stamp, if it is stored, and is `stamp` where one is given."""
        path = self._stamp_path(step)
        asset = f"{self.folder.name}/{step}"
        if not path.exists():
            raise UatsError(
                f"{asset} has not been materialized. Materialize it first, or use: uats run {self.folder.name}"
            )
        record = json.loads(path.read_bytes())
        if stamp not in (None, record["fingerprint"]):
            raise UatsError(f"{asset} was made from other data or settings. Materialize it again first.")
        return record

    def table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        with pq.ParquetFile(self.folder / name) as file:
            return file.read(columns).to_pandas()

    def record(self, name: str) -> dict[str, Any]:
        return json.loads(self.raw(name))

    def raw(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def _stamp_path(self, step: str) -> Path:
        return self.folder / ".stamps" / f"{step}.json"


def _write(path: Path, content: Content) -> None:
    if isinstance(content, pd.DataFrame):
        content = pa.Table.from_pandas(content, preserve_index=False)
    if isinstance(content, pa.Table):
        pq.write_table(content, path, write_statistics=False)
    else:
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content, indent=1).encode())


def _file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
