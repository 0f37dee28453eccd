"""A bank and a set of panels as files, the same in the store and in a bundle."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace

import pandas as pd

from uats_pipeline.base.encoding import Content, decode_table, decode_weights
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import Convergence
from uats_pipeline.mst.panels import Panels

Reader = Callable[[str], bytes]
_RECORDED = ("model", "structure", "item_prior", "candidates")


def pack_bank(bank: Bank) -> dict[str, Content]:
    record = {name: getattr(bank, name) for name in _RECORDED} | {"convergence": asdict(bank.convergence)}
    return {"parameters.parquet": bank.parameters, "weights.safetensors": bank.weights, "calibration.json": record}


def unpack_bank(read: Reader, items: pd.DataFrame) -> Bank:
    """`items` is an item table that has the bank's items, and perhaps others."""
    record, parameters = json.loads(read("calibration.json")), decode_table(read("parameters.parquet"))
    return Bank(
        parameters=parameters,
        items=items[items["item_id"].isin(parameters["item_id"])].reset_index(drop=True),
        weights=decode_weights(read("weights.safetensors")),
        convergence=Convergence(**record.pop("convergence")),
        **record,
    )


def pack_panels(panels: Panels, prefix: str = "") -> dict[str, Content]:
    return {
        f"{prefix}modules.parquet": panels.modules,
        f"{prefix}cuts.parquet": panels.cuts,
        f"{prefix}panels.json": {"routing": panels.routing, "solver": panels.solver},
    } | ({} if panels.scores is None else {f"{prefix}scores.parquet": panels.scores})


def unpack_panels(read: Reader, prefix: str = "") -> Panels:
    modules, cuts = (decode_table(read(f"{prefix}{name}.parquet")) for name in ("modules", "cuts"))
    panels = Panels(modules, cuts, **json.loads(read(f"{prefix}panels.json")))
    return replace(panels, scores=decode_table(read(f"{prefix}scores.parquet"))) if panels.design.is_form else panels
