"""A step's product as Dagster metadata. Users' text goes in as plain cells, never as Markdown."""

import json
from typing import Any

import dagster as dg
import pandas as pd

from uats_pipeline.ingest.log import RESPONSE_SCHEMA
from uats_pipeline.project.step import LOG
from uats_pipeline.project.work import Product, Work


def describe(product: Product, work: Work) -> dict[str, Any]:
    facts = {name: _shown(value) for name, value in product.facts.items() if value is not None}
    timings = {name: round(value, 4) for name, value in work.notes.items() if isinstance(value, float)}
    if product.table is not None:
        notes = {field.name: field.metadata[b"doc"].decode() for field in RESPONSE_SCHEMA if work.step.name == LOG}
        columns = [dg.TableColumn(str(name), str(kind), notes.get(name)) for name, kind in product.table.dtypes.items()]
        facts |= {"dagster/row_count": len(product.table), "dagster/column_schema": dg.TableSchema(columns)}
    return facts | timings | {"threads": work.results.threads}


def earlier_metadata(context: dg.AssetExecutionContext, key: dg.AssetKey, contents: str) -> dict[str, Any]:
    """That of the run that made these very files, so that reusing them does not blank the asset's page."""
    event = context.instance.get_latest_materialization_event(key)
    before = event and event.asset_materialization
    return dict(before.metadata) if before and (before.tags or {}).get("dagster/data_version") == contents else {}


def _shown(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        # By way of JSON, because Dagster refuses NumPy's scalars.
        rows = json.loads(value.to_json(orient="records", double_precision=4))
        schema = dg.TableSchema([dg.TableColumn(name) for name in value.columns])
        return dg.MetadataValue.table([dg.TableRecord(row) for row in rows], schema)
    if callable(value):
        from uats_pipeline.reports.drawing import as_markdown_image

        return dg.MetadataValue.md(as_markdown_image(value))
    return dg.MetadataValue.text(value) if isinstance(value, str) else value
