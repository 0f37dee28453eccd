"""Each fold's selectors: training, and the replay on test students."""

from typing import Any

import dagster as dg

from uats_pipeline.defs.metadata import describe_table
from uats_pipeline.defs.naming import placed
from uats_pipeline.defs.resources.compute import GPU_POOL, Compute
from uats_pipeline.defs.resources.storage import Storage
from uats_pipeline.evaluation.comparison import Method
from uats_pipeline.evaluation.metrics import METRICS, metrics_by_length
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.fold import Fold
from uats_pipeline.project.results import Results, bank_step, replay_step, selector_step, training_step
from uats_pipeline.reports.charts import training_curves
from uats_pipeline.reports.drawing import as_markdown_image
from uats_pipeline.training.early_stopping import train


def training_asset(dataset: Dataset, model: str, fold: int, selector: str) -> dg.AssetsDefinition:
    @dg.asset(
        **placed(dataset, training_step(model, fold, selector), [bank_step(model, fold)]),
        description=f"One row per epoch of training {selector}, and the weights of the best on validation students.",
        kinds={"pytorch"},
        pool=GPU_POOL,
    )
    def training(context: dg.AssetExecutionContext, storage: Storage, compute: Compute) -> dg.MaterializeResult:
        results, device = Results(storage.store(dataset), dataset), compute.activate()
        stored = Fold(results, fold, device)
        learner = stored.learner(Method(model, selector))
        history = train(
            learner,
            results.responses(fold, "train"),
            stored.validation,
            lambda epoch, loss: context.log.info(f"epoch {epoch}, validation loss {loss:.4f}"),
        )
        results.save_training(model, fold, selector, learner.network.state_dict(), history)
        chosen = history[history["chosen"]].iloc[0]
        chart = as_markdown_image(lambda axes: training_curves(axes, history.assign(fold=fold), "validation_loss"))
        outcome = {"chosen_epoch": int(chosen["epoch"]), "validation_loss": float(chosen["validation_loss"])}
        where: dict[str, Any] = {"device": str(device), "threads": compute.threads, "curve": dg.MetadataValue.md(chart)}
        return dg.MaterializeResult(metadata=describe_table(history) | outcome | where)

    return training


def replay_asset(dataset: Dataset, model: str, fold: int, selector: str) -> dg.AssetsDefinition:
    @dg.asset(
        **placed(dataset, replay_step(model, fold, selector), [selector_step(model, fold, selector)]),
        description=f"One row per question that {selector} asked a test student, and one per answer predicted.",
        kinds={"pytorch"},
    )
    def replay(storage: Storage, compute: Compute) -> dg.MaterializeResult:
        results = Results(storage.store(dataset), dataset)
        stored = Fold(results, fold, compute.activate())
        test = stored.test(Method(model, selector))
        result = stored.test_students.run(test.model, test.selector)
        results.save_replay(model, fold, selector, result)
        at_full_length = metrics_by_length(result.predictions).iloc[-1][list(METRICS)].dropna().to_dict()
        return dg.MaterializeResult(metadata=describe_table(result.traces) | at_full_length)

    return replay
