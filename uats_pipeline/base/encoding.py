"""Tables, records and weights as bytes: Parquet, CSV, workbooks, JSON and safetensors, and never pickle."""

import io
import json
import math
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

if TYPE_CHECKING:
    from torch import Tensor

type Content = pd.DataFrame | dict[str, Any] | bytes
_FORMULA = r"^(?=[=+\-@\t\r])"


def encode(name: str, content: Content) -> bytes:
    if isinstance(content, bytes):
        return content
    if isinstance(content, pd.DataFrame):
        if name.lower().endswith(".csv"):
            return as_csv(content)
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


def as_csv(table: pd.DataFrame, number_format: str = "%.4f") -> bytes:
    # A spreadsheet would run text such as =1+1 as a formula. The apostrophe keeps it text.
    texts = {name: table[name].str.replace(_FORMULA, "'", regex=True) for name in table.select_dtypes("str")}
    header = table.columns.astype(str).str.replace(_FORMULA, "'", regex=True).tolist()
    return table.assign(**texts).to_csv(index=False, header=header, float_format=number_format).encode("utf-8-sig")


def as_workbook(sheets: dict[str, pd.DataFrame]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return None if pd.isna(value) or value in (math.inf, -math.inf) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("?", value))
        # Or else text that starts with = is stored as a formula.
        text.data_type = "s"
        return text

    book, output = Workbook(write_only=True), io.BytesIO()
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        for row in [table.columns, *table.astype(object).to_numpy()]:
            sheet.append([cell(value) for value in row])
    book.save(output)
    return output.getvalue()


def _with_text_lists(table: pd.DataFrame) -> pa.Table:
    """Keeps a column of lists typed as text when every list in it is empty."""
    converted = pa.Table.from_pandas(table, preserve_index=False)
    for index, field in enumerate(converted.schema):
        if field.type == pa.list_(pa.null()):
            converted = converted.set_column(index, field.name, converted[index].cast(pa.list_(pa.string())))
    return converted
