"""The UATS paper's further experiments: the error of ability, and its two theorems."""

import pandas as pd
import torch

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.encoding import Content
from uats_pipeline.evaluation.ability_error import compare_errors, squared_errors
from uats_pipeline.evaluation.batches import replay_batches
from uats_pipeline.evaluation.folds import query_flags
from uats_pipeline.evaluation.full_record import full_record_abilities
from uats_pipeline.evaluation.methods import REFERENCE, Method
from uats_pipeline.evaluation.recovery import simulate_on_pools
from uats_pipeline.project import inputs
from uats_pipeline.project.fold import Fold
from uats_pipeline.project.step import error_step, replay_step, training_step
from uats_pipeline.project.work import Product, Work
from uats_pipeline.training.bilevel import uats_search
from uats_pipeline.training.theory import SoftProblem

_TRUTHS = ("full_record", "simulated")
_THEOREM_STUDENTS = 200


def ability_errors(work: Work, method: Method, fold: int) -> Product:
    stored = Fold(work, fold, method.model)
    students, model = stored.test_students(), stored.context.model
    full = pd.Series(full_record_abilities(model, students.responses)[0], students.responses.student_ids)
    real = squared_errors(work[replay_step(method, fold)].table("traces"), full)
    truth, trace = simulate_on_pools(stored.test(stored.selector(method.selector)), students.pools, work.settings.seed)
    ids = pd.Index([f"{fold} {number}" for number in range(len(truth))], name="student_id")
    simulated = squared_errors(trace.table(ids, stored.bank.parameters["item_id"]), pd.Series(truth, ids))
    return Product({"full_record.parquet": real, "simulated.parquet": simulated}, real)


def ability_error(work: Work, methods: list[Method]) -> Product:
    folds, compared = range(work.settings.folds), {}
    for truth in _TRUTHS:
        errors = {
            each.selector: pd.concat(work[error_step(each, fold)].table(truth) for fold in folds) for each in methods
        }
        compared[truth] = compare_errors(errors, REFERENCE.selector, work.settings.seed)
    curves, matches = (
        pd.concat(tables, keys=_TRUTHS, names=["truth"]).reset_index(0)
        for tables in zip(*compared.values(), strict=True)
    )
    return Product(
        {"error_curves.parquet": curves, "error_matches.parquet": matches}, curves, {"questions_to_match": matches}
    )


def theorems(work: Work) -> Product:
    stored, seed = Fold(work, 0, REFERENCE.model), work.settings.seed
    context = SelectorContext(stored.bank, stored.bank.response_model(work.device, torch.float64), seed)
    students = inputs.in_role(work, 0, "train")
    batches = replay_batches(students, query_flags(students, seed), stored.test_length, work.device, _THEOREM_STUDENTS)
    batch = max(batches, key=lambda each: len(each.students))
    trained, untrained = (uats_search(context, work.settings.uats) for _ in range(2))
    trained.network.load_state_dict(work[training_step(REFERENCE._replace(selector="uats"), 0)].weights())
    errors = SoftProblem(trained, batch, stored.test_length).gradient_errors()
    files: dict[str, Content] = {"gradient_errors.parquet": errors}
    return Product(files | {"descent.parquet": SoftProblem(untrained, batch, stored.test_length).descent()}, errors)
