"""The split of students into folds and roles, and the terms of the test."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from uats_pipeline.administration.blueprint import Blueprint
from uats_pipeline.administration.forms import require_a_form
from uats_pipeline.errors import UatsError
from uats_pipeline.evaluation.exposure import require_room
from uats_pipeline.evaluation.folds import assign_folds
from uats_pipeline.evaluation.protocol import settle_protocol
from uats_pipeline.project import inputs
from uats_pipeline.project.step import LOG
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.shelf import Shelf


def folds(work: Work) -> Product:
    settings, responses = work.settings, inputs.everyone(work)
    table = assign_folds(responses, settings.folds, settings.seed)
    protocol, checks = settle_protocol(responses, table, settings.test_length, settings.seed)

    try:
        _require_testable(work, responses.item_table, protocol.test_length)
    except UatsError as error:
        # Settings that cannot hold are refused here, before anything is trained. But a release may have items, and a
        # length, that this log lacks.
        is_shorter = protocol.test_length < (settings.test_length or 0) <= responses.shape[1]
        if not (is_shorter or Shelf(work.results.store.folder).current()):
            raise
        protocol = replace(protocol, unconstrained=str(error))

    roles = table.groupby("fold")["role"].value_counts().unstack().reset_index()
    files = {"folds.parquet": table, "protocol.json": asdict(protocol)}
    return Product(files, table, vars(protocol) | {"roles": roles}, checks)


def _require_testable(work: Work, items: pd.DataFrame, length: int) -> None:
    settings, limits = work.settings, work.settings.constraints
    if (settings.test_length or 0) > len(items):
        raise UatsError(f"test_length is {settings.test_length}, and there are only {len(items):,} items. Lower it.")
    require_a_form(Blueprint.of(items, limits.content, enemies=limits.enemies), np.arange(len(items)), length)
    Blueprint.of(items, settings.mst.module_content)
    require_room(limits.max_exposure, len(items), length)
    settings.stopping.build(length)
    if settings.mst.max_module_time_s and not work[LOG].record("statistics")["share_timed"]:
        raise UatsError("max_module_time_s needs response times, and there are none. Add them, or drop the limit.")
