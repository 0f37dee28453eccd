"""The split of students into folds and roles."""

import dagster as dg

from uats_pipeline.defs.checks import Outcome, gate
from uats_pipeline.defs.metadata import describe_table, small_table
from uats_pipeline.defs.naming import placed
from uats_pipeline.defs.resources.storage import Storage
from uats_pipeline.evaluation.folds import assign_folds
from uats_pipeline.evaluation.protocol import FOLD_CHECKS, settle_protocol
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.results import FOLDS_STEP, Results
from uats_pipeline.project.stored_log import LOG_STEP


def folds_asset(dataset: Dataset) -> dg.AssetsDefinition:
    settings = dataset.settings

    @dg.asset(
        **placed(dataset, FOLDS_STEP, [LOG_STEP], FOLD_CHECKS),
        description="One row per fold and student, with the role: train, validation or test.",
        kinds={"parquet"},
    )
    def folds(storage: Storage) -> Outcome:
        results = Results(storage.store(dataset), dataset)
        table = assign_folds(results.responses(), settings.folds, settings.seed)
        protocol, checks = settle_protocol(results.responses(), table, settings.test_length, settings.seed)
        passed = yield from gate(checks)
        results.save_folds(table, protocol)
        roles = small_table(table.groupby("fold")["role"].value_counts().unstack().reset_index())
        yield dg.MaterializeResult(
            metadata=describe_table(table) | vars(protocol) | {"roles": roles}, check_results=passed
        )

    return folds
