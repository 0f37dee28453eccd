"""Each fold's replays on test students, and the choice among the methods."""

import time

import numpy as np
import pandas as pd

from uats_pipeline.evaluation.lengths import means_by_length
from uats_pipeline.evaluation.methods import Method
from uats_pipeline.evaluation.metrics import METRICS, metrics_by_length
from uats_pipeline.project.settings.dataset import DatasetSettings
from uats_pipeline.project.settings.methods import candidate_methods, recommendable, scored_methods
from uats_pipeline.project.step import Step, step
from uats_pipeline.project.steps.folds import TESTING
from uats_pipeline.project.steps.support.scoring import SCORING, scored
from uats_pipeline.project.steps.training import fold_test, selector_inputs, selector_keys
from uats_pipeline.project.work import Product, Work
from uats_pipeline.reports.wording import method_name
from uats_pipeline.simulation.exposure import exposure_statistics, meets_content
from uats_pipeline.simulation.recovery import simulate_on_pools
from uats_pipeline.training.goals import goal_of
from uats_pipeline.training.recommendation import chosen_method, recommend
from uats_pipeline.training.registry import UNTRAINED


def each_fold(settings: DatasetSettings) -> list[tuple[int]]:
    return [(fold,) for fold in range(settings.folds)]


@step(
    "{method.model}/fold_{fold}/{method.selector}",
    each=lambda settings: [(method, fold) for fold in range(settings.folds) for method in scored_methods(settings)],
    after=lambda settings, method, fold: selector_inputs(method, fold),
    settings=lambda settings, method, fold: [*selector_keys(settings, method, fold), *SCORING],
)
def replay(work: Work, method: Method, fold: int) -> Product:
    """One row per question that a test student was asked, one per answer predicted, and their scores."""
    stored, test = fold_test(work, method, fold)
    students = stored.test_students()
    start = time.perf_counter()
    result = students.run(test)
    work.notes["ms_per_question"] = 1000 * (time.perf_counter() - start) / len(result.traces)
    tests, asked = result.traces["student_id"], result.traces["item_id"]
    meets = np.ones(len(tests), dtype=bool)
    if stored.constraints.blueprint:
        items = pd.Index(stored.bank.parameters["item_id"]).get_indexer(asked)
        meets = meets_content(tests, items, stored.constraints.blueprint)
    result.traces["meets_content"] = meets
    # In a replay, a student's own answers may not allow the minimums.
    short = 1 - meets[~tests.duplicated(keep="last")].mean()
    exposure = exposure_statistics(tests, asked, len(stored.bank)) | {"short_of_content": float(short)}
    scores, files = scored(
        work, stored, test, can_stop=method.selector == "uats" and work.settings.uats.question_cost > 0
    )
    metrics = metrics_by_length(result.predictions).merge(means_by_length(scores)[["questions", "score_error"]])
    files |= {f"{name}.parquet": table for name, table in vars(result).items()}
    files |= {"metrics.parquet": metrics, "exposure.json": exposure}
    if not method.selector.endswith(UNTRAINED):
        files["validation.parquet"] = stored.validation.judge(test, goal_of(stored.context)).by_student
    return Product(files, result.traces, metrics.iloc[-1][["score_error", *METRICS]].dropna().to_dict() | exposure)


def replayed(methods: list[Method], fold: int) -> list[Step]:
    """These methods' replays, and all that they were made from."""
    return [each for method in methods for each in (*selector_inputs(method, fold), replay(method, fold))]


@step(
    "recommended/fold_{fold}/choice",
    each=each_fold,
    after=lambda settings, fold: [replay(method, fold) for method in candidate_methods(settings)],
    settings=["models", "selectors", "uats.question_cost"],
)
def choice(work: Work, fold: int) -> Product:
    """One row per model and selector, with its loss on validation students, and the one that they recommend."""
    candidates = recommendable(work.settings)
    table = recommend({method: work[replay(method, fold)].table("validation") for method in candidates})
    return Product({"candidates.parquet": table}, table, {"recommended": method_name(chosen_method(table))})


def recommended(work: Work, fold: int) -> Method:
    return chosen_method(work[choice(fold)].table("candidates"))


@step(
    "recommended/fold_{fold}/ability_recovery",
    each=each_fold,
    after=lambda settings, fold: [choice(fold), *replayed(candidate_methods(settings), fold)],
    settings=lambda settings, fold: [*TESTING, *settings.selectors],
)
def recovery(work: Work, fold: int) -> Product:
    """One row per simulated student tested by the recommended method, with true and estimated ability."""
    stored, test = fold_test(work, recommended(work, fold), fold)
    truth, trace = simulate_on_pools(test, stored.test_students().pools, work.settings.seed)
    table = pd.DataFrame(
        {"true_ability": truth, "ability": trace.ability[:, -1], "standard_error": trace.standard_error[:, -1]}
    )
    error = float(np.sqrt(((table["ability"] - table["true_ability"]) ** 2).mean()))
    return Product({"students.parquet": table}, table, {"simulated_students": len(table), "rms_error": error})
