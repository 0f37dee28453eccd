"""Each fold's learned selectors."""

from functools import partial

import pandas as pd

from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.evaluation.methods import Method
from uats_pipeline.project.settings.dataset import DatasetSettings
from uats_pipeline.project.settings.methods import scored_methods
from uats_pipeline.project.step import Step, step
from uats_pipeline.project.steps.banks import fold_bank
from uats_pipeline.project.steps.folds import TESTING, folds, in_role
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.steps.support.fitting import run_with_checkpoints
from uats_pipeline.project.steps.support.fold import Fold
from uats_pipeline.project.work import Product, Work
from uats_pipeline.reports.evaluation import charts
from uats_pipeline.reports.wording import method_name
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.training.early_stopping import Training
from uats_pipeline.training.learner import Learner
from uats_pipeline.training.registry import LEARNERS, UNTRAINED


def learned_methods(settings: DatasetSettings) -> list[Method]:
    return [method for method in scored_methods(settings) if method.selector in LEARNERS]


def selector_keys(settings: DatasetSettings, method: Method, fold: int) -> list[str]:
    return [*TESTING, method.selector.removesuffix(UNTRAINED)]


@step(
    "{method.model}/fold_{fold}/{method.selector}_training",
    each=lambda settings: [(method, fold) for fold in range(settings.folds) for method in learned_methods(settings)],
    after=lambda settings, method, fold: [log(), folds(), fold_bank(method.model, fold)],
    settings=selector_keys,
    trains=True,
)
def training(work: Work, method: Method, fold: int) -> Product:
    """One row per epoch of training a selector, and the weights of the best epoch on validation students."""
    stored = Fold(work, fold, method.model)
    learner = LEARNERS[method.selector](stored.context, getattr(work.settings, method.selector))
    students, learner.constraints = in_role(work, fold, "train"), stored.constraints
    return trained(work, learner, Training(learner, students, stored.test_length, stored.validation))


@step(
    "training_curves",
    after=training.steps,
    settings=["folds", "models", "selectors", "preset"],
)
def training_curves(work: Work) -> Product:
    """A chart for each learned method of its validation loss by epoch."""
    drawn = {
        method_name(method): partial(charts.training_curves, history=history(work, method), column="validation_loss")
        for method in learned_methods(work.settings)
    }
    return Product({}, facts={"validation_loss": drawn})


def trained(work: Work, learner: Learner, run: Training) -> Product:
    epochs = run_with_checkpoints(work, run)
    chosen = epochs[epochs["chosen"]].iloc[0]
    facts = {"chosen_epoch": chosen["epoch"], "validation_loss": chosen["validation_loss"], "device": str(work.device)}
    return Product({"weights.safetensors": learner.network.state_dict(), "history.parquet": epochs}, epochs, facts)


def history(work: Work, method: Method) -> pd.DataFrame:
    """Of every fold."""
    tables = (
        work[training(method, fold)].table("history").assign(**method._asdict(), fold=fold)
        for fold in range(work.settings.folds)
    )
    return pd.concat(tables, ignore_index=True)


def selector_inputs(method: Method, fold: int) -> list[Step]:
    """All that `fold_test` reads."""
    weights = [training(method, fold)] if method.selector in LEARNERS else []
    return [log(), folds(), fold_bank(method.model, fold), *weights]


def fold_test(work: Work, method: Method, fold: int) -> tuple[Fold, AdaptiveTest]:
    """A learned selector has its stored weights, unless the method asks for it untrained."""
    stored, name = Fold(work, fold, method.model), method.selector.removesuffix(UNTRAINED)
    if name not in LEARNERS:
        return stored, stored.test(SELECTORS[name](stored.context))
    return stored, stored.test(stored.learned(name, name, training(method, fold) if name == method.selector else None))
