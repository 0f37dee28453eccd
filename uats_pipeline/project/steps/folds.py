"""The split of students into folds and roles, and the terms of the test."""

from dataclasses import asdict

import numpy as np

from uats_pipeline.administration.blueprint import Blueprint
from uats_pipeline.administration.forms import require_a_form
from uats_pipeline.evaluation.exposure import require_room
from uats_pipeline.evaluation.folds import assign_folds
from uats_pipeline.evaluation.protocol import settle_protocol
from uats_pipeline.project import inputs
from uats_pipeline.project.work import Product, Work


def folds(work: Work) -> Product:
    settings, responses = work.settings, inputs.everyone(work)
    table = assign_folds(responses, settings.folds, settings.seed)
    protocol, checks = settle_protocol(responses, table, settings.test_length, settings.seed)

    # Settings that cannot hold for this log are refused here, before anything is trained.
    items, limits, length = responses.item_table, settings.constraints, protocol.test_length
    require_a_form(Blueprint.of(items, limits.content, enemies=limits.enemies), np.arange(len(items)), length)
    Blueprint.of(items, settings.mst.module_content)
    require_room(limits.max_exposure, len(items), length)
    settings.stopping.build(length)

    roles = table.groupby("fold")["role"].value_counts().unstack().reset_index()
    files = {"folds.parquet": table, "protocol.json": asdict(protocol)}
    return Product(files, table, vars(protocol) | {"roles": roles}, checks)
