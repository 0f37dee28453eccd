"""Tables, records and weights as bytes: Parquet, CSV, JSON and safetensors, and never pickle."""

import json
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

if TYPE_CHECKING:
    from torch import Tensor

Content: TypeAlias = pd.DataFrame | dict[str, Any] | bytes


def encode(name: str, content: Content) -> bytes:
    if isinstance(content, bytes):
        return content
    if isinstance(content, pd.DataFrame):
        if name.lower().endswith(".csv"):
            return _as_csv(content)
        sink = pa.BufferOutputStream()
        pq.write_table(_with_text_lists(content), sink, write_statistics=False)
        return sink.getvalue().to_pybytes()
    if name.endswith(".safetensors"):
        import safetensors.torch

        return safetensors.torch.save({key: value.cpu().contiguous() for key, value in content.items()})
    return json.dumps(content, indent=1).encode()


def decode_table(raw: bytes, columns: list[str] | None = None) -> pd.DataFrame:
    return pq.ParquetFile(pa.BufferReader(raw)).read(columns).to_pandas()


def decode_weights(raw: bytes) -> "dict[str, Tensor]":
    import safetensors.torch

    return dict(sorted(safetensors.torch.load(raw).items()))


def _as_csv(table: pd.DataFrame) -> bytes:
    # A spreadsheet would run text such as =1+1 as a formula. The apostrophe keeps it text.
    texts = {name: table[name].str.replace(r"^(?=[=+\-@\t\r])", "'", regex=True) for name in table.select_dtypes("str")}
    return table.assign(**texts).to_csv(index=False, float_format="%.4f").encode("utf-8-sig")


def _with_text_lists(table: pd.DataFrame) -> pa.Table:
    """Keeps a column of lists typed as text when every list in it is empty."""
    converted = pa.Table.from_pandas(table, preserve_index=False)
    for index, field in enumerate(converted.schema):
        if field.type == pa.list_(pa.null()):
            converted = converted.set_column(index, field.name, converted[index].cast(pa.list_(pa.string())))
    return converted
