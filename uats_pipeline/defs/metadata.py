"""Tables as Dagster metadata. Users' text goes in as plain cells, never as Markdown."""

import json
from typing import Any

import dagster as dg
import pandas as pd
import pyarrow as pa


def describe_table(table: pd.DataFrame, documented: pa.Schema | None = None) -> dict[str, Any]:
    """Its row count and schema."""
    notes = {field.name: field.metadata[b"doc"].decode() for field in documented or []}
    columns = [dg.TableColumn(str(name), str(kind), notes.get(name)) for name, kind in table.dtypes.items()]
    return {"dagster/row_count": len(table), "dagster/column_schema": dg.TableSchema(columns)}


def small_table(table: pd.DataFrame) -> dg.MetadataValue:
    # By way of JSON, because Dagster refuses NumPy's scalars.
    rows = json.loads(table.to_json(orient="records", double_precision=4))
    schema = dg.TableSchema([dg.TableColumn(name) for name in table.columns])
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], schema)
