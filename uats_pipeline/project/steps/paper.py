"""The UATS paper's further experiments: the error of ability, and its two theorems."""

import pandas as pd
import torch

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.base.encoding import Content
from uats_pipeline.evaluation.methods import REFERENCE, Method
from uats_pipeline.papers.ability_error import compare_errors, squared_errors
from uats_pipeline.papers.theorems import SoftProblem
from uats_pipeline.project.settings.dataset import DatasetSettings
from uats_pipeline.project.settings.methods import paper_methods
from uats_pipeline.project.step import step
from uats_pipeline.project.steps.folds import TESTING, in_role
from uats_pipeline.project.steps.replays import replay, replayed
from uats_pipeline.project.steps.support.fold import Fold
from uats_pipeline.project.steps.training import fold_test, selector_inputs, selector_keys, training
from uats_pipeline.project.work import Product, Work
from uats_pipeline.scoring.full_record import full_record_abilities
from uats_pipeline.simulation.batches import replay_batches
from uats_pipeline.simulation.query import query_flags
from uats_pipeline.simulation.recovery import simulate_on_pools
from uats_pipeline.training.bilevel import uats_search

_TRUTHS = ("full_record", "simulated")
_THEOREM_STUDENTS = 200
_UATS = REFERENCE._replace(selector="uats")


def _methods(settings: DatasetSettings) -> list[Method]:
    return [method for method in paper_methods(settings) if method.model == REFERENCE.model]


def _with_preset(settings: DatasetSettings) -> list[tuple[()]]:
    return [()] if settings.preset else []


@step(
    "{method.model}/fold_{fold}/{method.selector}_ability_error",
    each=lambda settings: [(method, fold) for fold in range(settings.folds) for method in _methods(settings)],
    after=lambda settings, method, fold: replayed([method], fold),
    settings=selector_keys,
)
def ability_errors(work: Work, method: Method, fold: int) -> Product:
    """One row per student, real or simulated, with the squared error of ability under one selector."""
    stored, test = fold_test(work, method, fold)
    students, model = stored.test_students(), stored.context.model
    full = pd.Series(full_record_abilities(model, students.responses)[0], students.responses.student_ids)
    real = squared_errors(work[replay(method, fold)].table("traces"), full)
    truth, trace = simulate_on_pools(test, students.pools, work.settings.seed)
    ids = pd.Index([f"{fold} {number}" for number in range(len(truth))], name="student_id")
    simulated = squared_errors(trace.table(ids, stored.bank.items), pd.Series(truth, ids))
    return Product({"full_record.parquet": real, "simulated.parquet": simulated}, real)


@step(
    "paper/ability_error",
    each=_with_preset,
    after=ability_errors.steps,
    settings=["seed", "folds", "preset", "selectors"],
)
def ability_error(work: Work) -> Product:
    """One row per selector and test length, with the mean squared error of ability."""
    methods, folds, compared = _methods(work.settings), range(work.settings.folds), {}
    for truth in _TRUTHS:
        errors = {
            each.selector: pd.concat(work[ability_errors(each, fold)].table(truth) for fold in folds)
            for each in methods
        }
        compared[truth] = compare_errors(errors, REFERENCE.selector, work.settings.seed)
    curves, matches = (
        pd.concat(tables, keys=_TRUTHS, names=["truth"]).reset_index(0)
        for tables in zip(*compared.values(), strict=True)
    )
    return Product(
        {"error_curves.parquet": curves, "error_matches.parquet": matches}, curves, {"questions_to_match": matches}
    )


@step("paper/theorems", each=_with_preset, after=selector_inputs(_UATS, 0), settings=[*TESTING, "uats"])
def theorems(work: Work) -> Product:
    """One row per inner step, with the hypergradient's error, and one per outer step, with its norm."""
    stored, seed = Fold(work, 0, REFERENCE.model), work.settings.seed
    context = SelectorContext(stored.bank, stored.bank.response_model(work.device, torch.float64), seed)
    students = in_role(work, 0, "train")
    batches = replay_batches(students, query_flags(students, seed), stored.test_length, work.device, _THEOREM_STUDENTS)
    batch = max(batches, key=lambda each: len(each.students))
    trained, untrained = (uats_search(context, work.settings.uats) for _ in range(2))
    trained.network.load_state_dict(work[training(_UATS, 0)].weights())
    errors = SoftProblem(trained, batch, stored.test_length).gradient_errors()
    files: dict[str, Content] = {"gradient_errors.parquet": errors}
    return Product(files | {"descent.parquet": SoftProblem(untrained, batch, stored.test_length).descent()}, errors)
