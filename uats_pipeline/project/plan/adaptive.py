"""The steps from the log to the evaluation report."""

from collections.abc import Iterator

from uats_pipeline.evaluation.methods import REFERENCE, Method
from uats_pipeline.ingest.checks import LOG_CHECKS
from uats_pipeline.ingest.settings import ReadSettings
from uats_pipeline.project import step as names
from uats_pipeline.project.dataset import OPERATIONAL_KEYS, DatasetSettings
from uats_pipeline.project.methods import candidate_methods, paper_methods, scored_methods, scored_models
from uats_pipeline.project.step import FOLDS, LOG, Step
from uats_pipeline.training.registry import LEARNERS, UNTRAINED

CONVERGED = {"converged": "The last iteration changed the fit by less than the tolerance."}
# What any step reads that runs a test on a fold's students.
TESTING = ("exclude_items", "seed", "constraints")
_FOLD_CHECKS = {
    "roles_are_disjoint": "Each student has one role in each fold, and is tested in at most one fold.",
    "every_role_has_students": "Each fold has students to train on, to validate on and to test.",
}


def log_step(settings: DatasetSettings) -> Iterator[Step]:
    description = f"One row per {'simulated ' * bool(settings.simulate)}student and item, with the audit."
    keys = (*ReadSettings.model_fields, "source", "items", "simulate")
    yield Step(LOG, "log:responses", description, settings=keys, checks=LOG_CHECKS, in_root=True)


def calibration_steps(settings: DatasetSettings) -> Iterator[Step]:
    description = "One row per item: its 2PL parameters from every student, its fit, and flags for review."
    yield Step(names.REVIEW, "banks:review", description, [LOG], ("exclude_items", "calibration"), in_root=True)
    for model in settings.models:
        yield _bank(settings, model, None)


def fold_steps(settings: DatasetSettings) -> Iterator[Step]:
    description = "One row per fold and student, with the role: train, validation or test."
    keys = (*TESTING, "folds", "test_length", "stopping", "mst")
    yield Step(FOLDS, "folds:folds", description, [LOG], keys, checks=_FOLD_CHECKS, in_root=True)
    candidates = candidate_methods(settings)
    for fold in range(settings.folds):
        yield from (_bank(settings, model, fold) for model in scored_models(settings))
        for method in scored_methods(settings):
            yield from _selector(method, fold)
        yield Step(
            names.choice_step(fold),
            "selectors:choice",
            "One row per model and selector, with its loss on validation students, and the one that they recommend.",
            [names.replay_step(method, fold) for method in candidates],
            arguments={"fold": fold, "candidates": candidates},
        )
        yield Step(
            names.recovery_step(fold),
            "selectors:recovery",
            "One row per simulated student tested by the chosen method, with true and estimated ability.",
            [names.choice_step(fold), *(step for method in candidates for step in _tested(method, fold))],
            (*TESTING, *settings.selectors),
            {"fold": fold},
        )


def paper_steps(settings: DatasetSettings) -> Iterator[Step]:
    if not settings.preset:
        return
    methods, folds = (
        [method for method in paper_methods(settings) if method.model == REFERENCE.model],
        range(settings.folds),
    )
    for fold in folds:
        for method in methods:
            yield Step(
                names.error_step(method, fold),
                "paper:ability_errors",
                f"One row per student, real or simulated, with the squared error of ability under {method.selector}.",
                _tested(method, fold),
                (*TESTING, method.selector),
                {"method": method, "fold": fold},
            )
    yield Step(
        names.ABILITY_ERROR,
        "paper:ability_error",
        "One row per selector and test length, with the mean squared error of ability.",
        [names.error_step(method, fold) for method in methods for fold in folds],
        ("seed", "folds"),
        {"methods": methods},
    )
    yield Step(
        names.THEOREMS,
        "paper:theorems",
        "One row per inner step, with the hypergradient's error, and one per outer step, with its norm.",
        names.selector_steps(REFERENCE._replace(selector="uats"), 0),
        (*TESTING, "uats"),
    )


def summary_steps(settings: DatasetSettings) -> Iterator[Step]:
    after = [names.REVIEW, names.MULTISTAGE, *[names.ABILITY_ERROR, names.THEOREMS] * bool(settings.preset)]
    for fold in range(settings.folds):
        after += [step for method in scored_methods(settings) for step in _tested(method, fold)]
        after += [names.choice_step(fold), names.recovery_step(fold)]
    description = "One row per model, selector, fold and test length, with pooled curves and paired intervals."
    keys = [key for key in DatasetSettings.model_fields if key not in OPERATIONAL_KEYS]
    yield Step(names.METRICS, "evaluation:metrics", description, after, keys, in_root=True)
    description = "One self-contained HTML page: the finding, the figures behind it, and the audit of the data."
    yield Step(names.EVALUATION_REPORT, "pages:evaluation", description, [names.METRICS], in_root=True)


def _tested(method: Method, fold: int) -> list[str]:
    return [*names.selector_steps(method, fold), names.replay_step(method, fold)]


def _bank(settings: DatasetSettings, model: str, fold: int | None) -> Step:
    whose = "every student" if fold is None else f"the training students of fold {fold}"
    searched = (model, "seed", "test_length") if settings.structure_choices(model) else ()
    return Step(
        names.bank_step(model, fold),
        "banks:bank",
        f"One row per item, with its {model} parameters and their standard errors, from {whose}.",
        [LOG] if fold is None else [LOG, FOLDS],
        ("exclude_items", "calibration", *searched),
        {"model": model, "fold": fold, "needs_skills": model in settings.models},
        CONVERGED,
    )


def _selector(method: Method, fold: int) -> Iterator[Step]:
    name, arguments = method.selector, {"method": method, "fold": fold}
    keys = (*TESTING, name.removesuffix(UNTRAINED))
    if name in LEARNERS:
        description = f"One row per epoch of training {name}, and the weights of the best on validation students."
        *after, own = names.selector_steps(method, fold)
        yield Step(own, "selectors:training", description, after, keys, arguments)
    description = f"One row per question that {name} asked a test student, and one per answer predicted."
    yield Step(
        names.replay_step(method, fold),
        "selectors:replay",
        description,
        names.selector_steps(method, fold),
        keys,
        arguments,
    )
