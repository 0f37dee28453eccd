"""The response log: what every reader produces and every later stage consumes."""

from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

RESPONSE_SCHEMA = pa.schema(
    [
        pa.field("student_id", pa.string(), metadata={"doc": "As written in the source"}),
        pa.field("item_id", pa.string(), metadata={"doc": "As written in the source"}),
        pa.field("correct", pa.int8(), metadata={"doc": "1 for full credit, otherwise 0"}),
        pa.field("response_time_s", pa.float64(), metadata={"doc": "Empty if unknown or unusable"}),
        pa.field("order", pa.float64(), metadata={"doc": "Sorts a student's responses; empty if unknown"}),
        pa.field("group", pa.string(), metadata={"doc": "The student's group; empty if unknown"}),
    ]
)
AUDIT_COLUMNS = ["kind", "reason", "rows", "example"]


@dataclass(frozen=True)
class ResponseLog:
    """Who answered what.

    Attributes:
        responses: One row per student and item, sorted by both, with the columns of `RESPONSE_SCHEMA`.
        items: One row per item, sorted: `item_id`, `skills` (a list) and any attributes.
        audit: One row per fate of the source's rows. The kinds `kept` and `set aside` add up to the rows
            read; a `note` counts rows that also stand under one of those.
    """

    responses: pd.DataFrame
    items: pd.DataFrame
    audit: pd.DataFrame
