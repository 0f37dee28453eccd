"""Each fold's recommended method, and how well it recovers known abilities."""

import dagster as dg

from uats_pipeline.defs.metadata import describe_table, small_table
from uats_pipeline.defs.naming import placed
from uats_pipeline.defs.resources.compute import Compute
from uats_pipeline.defs.resources.storage import Storage
from uats_pipeline.evaluation.recovery import recovery_by_ability, simulate_on_pools
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.fold import Fold
from uats_pipeline.project.methods import candidate_methods
from uats_pipeline.project.results import Results, choice_step, recovery_step, selector_step


def choice_asset(dataset: Dataset, fold: int) -> dg.AssetsDefinition:
    candidates = {selector_step(model, fold, selector) for model, selector in candidate_methods(dataset.settings)}

    @dg.asset(
        **placed(dataset, choice_step(fold), sorted(candidates)),
        description="One row per model and selector, with its loss on validation students. The lowest is chosen.",
        kinds={"pytorch"},
    )
    def choice(storage: Storage, compute: Compute) -> dg.MaterializeResult:
        results = Results(storage.store(dataset), dataset)
        table = Fold(results, fold, compute.activate()).choose()
        results.save_choice(fold, table)
        return dg.MaterializeResult(metadata=describe_table(table) | {"candidates": small_table(table)})

    return choice


def recovery_asset(dataset: Dataset, fold: int) -> dg.AssetsDefinition:
    @dg.asset(
        **placed(dataset, recovery_step(fold), [choice_step(fold)]),
        description="One row per simulated student tested by the chosen method, with true and estimated ability.",
        kinds={"pytorch"},
    )
    def recovery(storage: Storage, compute: Compute) -> dg.MaterializeResult:
        results = Results(storage.store(dataset), dataset)
        stored = Fold(results, fold, compute.activate())
        pools = [batch.pool for batch in stored.test_students.batches]
        table = simulate_on_pools(stored.test(results.recommended(fold)), pools, dataset.settings.seed)
        results.save_recovery(fold, table)
        summary = small_table(recovery_by_ability(table))
        return dg.MaterializeResult(metadata=describe_table(table) | {"by_ability": summary})

    return recovery
