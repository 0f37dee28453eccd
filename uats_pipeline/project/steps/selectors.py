"""Each fold's selectors: training, the replay on test students, and the choice among them."""

import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from uats_pipeline.evaluation.exposure import exposure_statistics, meets_content
from uats_pipeline.evaluation.methods import Method
from uats_pipeline.evaluation.metrics import METRICS, metrics_by_length
from uats_pipeline.evaluation.recovery import recovery_by_ability, simulate_on_pools
from uats_pipeline.project import inputs
from uats_pipeline.project.fitting import run_with_checkpoints
from uats_pipeline.project.fold import Fold
from uats_pipeline.project.step import choice_step, replay_step
from uats_pipeline.project.work import Product, Work
from uats_pipeline.reports.charts import training_curves
from uats_pipeline.training.early_stopping import Training
from uats_pipeline.training.learner import Learner
from uats_pipeline.training.recommendation import chosen_method, recommend
from uats_pipeline.training.registry import LEARNERS, UNTRAINED


def training(work: Work, method: Method, fold: int) -> Product:
    stored = Fold(work, fold, method.model)
    learner = LEARNERS[method.selector](stored.context, getattr(work.settings, method.selector))
    students = inputs.in_role(work, fold, "train")
    product = trained(work, learner, Training(learner, students, stored.test_length, stored.validation))
    product.facts["curve"] = partial(training_curves, history=product.table.assign(fold=fold), column="validation_loss")  # type: ignore[union-attr]
    return product


def trained(work: Work, learner: Learner, run: Training) -> Product:
    history = run_with_checkpoints(work, run)
    chosen = history[history["chosen"]].iloc[0]
    facts: dict[str, Any] = {"chosen_epoch": int(chosen["epoch"]), "device": str(work.device)}
    facts |= chosen[["validation_loss"]].dropna().astype(float).to_dict()
    return Product({"weights.safetensors": learner.network.state_dict(), "history.parquet": history}, history, facts)


def replay(work: Work, method: Method, fold: int) -> Product:
    stored = Fold(work, fold, method.model)
    test, students = stored.test(stored.selector(method.selector)), stored.test_students()
    start = time.perf_counter()
    result = students.run(test)
    work.notes["ms_per_question"] = 1000 * (time.perf_counter() - start) / len(result.traces)
    tests, asked = result.traces["student_id"], result.traces["item_id"]
    meets = np.ones(len(tests), dtype=bool)
    if stored.constraints.rules:
        items = pd.Index(stored.bank.parameters["item_id"]).get_indexer(asked)
        meets = meets_content(tests, items, stored.constraints.rules.blueprint)
    result.traces["meets_content"] = meets
    # In a replay, a student's own answers may not allow the minimums.
    short = 1 - meets[~tests.duplicated(keep="last")].mean()
    exposure = exposure_statistics(tests, asked, len(stored.bank)) | {"short_of_content": float(short)}
    metrics = metrics_by_length(result.predictions)
    files = {f"{name}.parquet": table for name, table in vars(result).items()}
    files |= {"metrics.parquet": metrics, "exposure.json": exposure}
    if not method.selector.endswith(UNTRAINED):
        files["validation.parquet"] = stored.validation.judge(test).by_student
    return Product(files, result.traces, metrics.iloc[-1][list(METRICS)].dropna().to_dict() | exposure)


def choice(work: Work, fold: int, candidates: list[Method]) -> Product:
    table = recommend({method: work[replay_step(method, fold)].table("validation") for method in candidates})
    return Product({"candidates.parquet": table}, table, {"candidates": table})


def recommended(work: Work, fold: int) -> Method:
    return chosen_method(work[choice_step(fold)].table("candidates"))


def recovery(work: Work, fold: int) -> Product:
    method = recommended(work, fold)
    stored = Fold(work, fold, method.model)
    test = stored.test(stored.selector(method.selector))
    truth, trace = simulate_on_pools(test, stored.test_students().pools, work.settings.seed)
    table = pd.DataFrame(
        {"true_ability": truth, "ability": trace.ability[:, -1], "standard_error": trace.standard_error[:, -1]}
    )
    return Product({"students.parquet": table}, table, {"by_ability": recovery_by_ability(table)})
