"""Each fold's panels and testlets, and the comparison of the two."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from uats_pipeline.administration.constraints.programme import InfeasibleError
from uats_pipeline.administration.constraints.settings import ConstraintSettings
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.base.encoding import Content
from uats_pipeline.evaluation.multistage import (
    BEST_MODEL,
    MST,
    SAME_MODEL,
    follow_routes,
    replayable_items,
    simulate_design,
)
from uats_pipeline.models.bank import Bank
from uats_pipeline.mst.assembly import assemble_panels
from uats_pipeline.mst.cuts import ABILITIES, module_curves
from uats_pipeline.mst.design import Design, MstSettings
from uats_pipeline.mst.panels import Panels
from uats_pipeline.mst.routing import multistage_test
from uats_pipeline.project.settings.dataset import DatasetSettings
from uats_pipeline.project.step import Step, step
from uats_pipeline.project.steps.banks import fold_bank
from uats_pipeline.project.steps.folds import TESTING, evaluated_constraints, evaluated_mst, folds, in_role, protocol
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.steps.support import inputs
from uats_pipeline.project.steps.support.fold import Fold
from uats_pipeline.project.steps.training import trained
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.packing import pack_panels, unpack_panels
from uats_pipeline.scoring.full_record import full_record_abilities
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.simulation.exposure import exposure_statistics
from uats_pipeline.simulation.replay import Replay
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.training.bilevel import uats_search
from uats_pipeline.training.early_stopping import Training

_MOST_TEST_STUDENTS = 4000
_MOST_SIZE_STUDENTS = 1000
_TESTLET_SIZES = (1, 2, 3, 5, 10, 20)
_NOT_RUN = Product({}, pd.DataFrame(), {"passed over": "The design was not assembled."})


def _each_design(settings: DatasetSettings) -> list[tuple[str, int]]:
    return [(design, fold) for fold in range(settings.folds) for design in settings.designs]


@step(
    "mst/{design}/fold_{fold}/panels",
    each=_each_design,
    after=lambda settings, design, fold: [log(), folds(), fold_bank(settings.panel_model, fold)],
    settings=[*TESTING, "mst", "panel_model"],
)
def panels(work: Work, design: str, fold: int) -> Product:
    """One row per item in a module of one design, with the cuts and the solver's status.

    A design that the fold's bank cannot fill is passed over, with the reason.
    """
    bank = inputs.stored_bank(work, fold_bank(work.settings.panel_model, fold))
    students, length = in_role(work, fold, "train").student_ids, protocol(work).test_length
    settings, constraints = evaluated_mst(work), evaluated_constraints(work)
    seconds = inputs.mean_seconds(work, students) if settings.max_module_time_s else None
    shape = Design.parse(design, length, len(bank))
    items = replayable_items(bank, len(students), sum(shape.widths) * shape.module_length * settings.panels)
    try:
        try:
            made = assembled(settings, constraints, bank, design, length, seconds, items)
        except InfeasibleError:
            items = np.arange(len(bank))
            made = assembled(settings, constraints, bank, design, length, seconds, items)
    except InfeasibleError as error:
        return Product({"passed_over.json": {"reason": str(error)}}, pd.DataFrame(), {"passed over": str(error)})
    index = pd.Index(bank.parameters["item_id"]).get_indexer(made.modules["item_id"])
    _, information = module_curves(bank, made.modules, index)
    curves = (
        information.set_axis(ABILITIES, axis=1)
        .iloc[:, ::4]
        .stack()
        .rename_axis(["panel", "stage", "module", "ability"])
    )
    files = {"curves.parquet": curves.rename("information").reset_index(), "candidates.json": {"items": items.tolist()}}
    return Product(pack_panels(made) | files, made.modules, made.solver)


def assembled(
    settings: MstSettings,
    constraints: ConstraintSettings,
    bank: Bank,
    design: str,
    test_length: int,
    seconds: pd.Series | None,
    items: np.ndarray | None = None,
    cut: float | None = None,
) -> Panels:
    """`seconds` is each item's expected time, by id."""
    ids = bank.parameters["item_id"]
    candidates, times = None if items is None else ids.iloc[items], None if seconds is None else seconds.reindex(ids)
    with _without_stdout():
        return assemble_panels(bank, design, test_length, settings, constraints, candidates, times, cut)


@contextmanager
def _without_stdout() -> Iterator[None]:
    """HiGHS prints some debugging lines from C, whatever its options say."""
    kept = os.dup(1)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def stored_panels(work: Work, design: str, fold: int) -> Panels | None:
    stored = work[panels(design, fold)]
    return None if "passed_over.json" in stored.names else unpack_panels(stored.raw)


@step(
    "mst/{design}/fold_{fold}/{model}_testlets_training",
    each=lambda settings: [(*place, model) for place in _each_design(settings) for model in settings.models],
    after=lambda settings, design, fold, model: [log(), folds(), panels(design, fold), fold_bank(model, fold)],
    settings=[*TESTING, "testlets"],
    trains=True,
)
def testlets(work: Work, design: str, fold: int, model: str) -> Product:
    """One row per epoch of training UATS to fill the stages of one design with testlets."""
    if not (made := stored_panels(work, design, fold)):
        return _NOT_RUN
    stored, settings = Fold(work, fold, model, made.design.questions), work.settings.testlets
    validation = None if stored.validation.is_empty else stored.validation
    learner = uats_search(
        stored.context, settings if validation else replace(settings, max_epochs=0), made.design.module_length
    )
    learner.constraints = stored.constraints
    return trained(work, learner, Training(learner, in_role(work, fold, "train"), stored.test_length, validation))


def _with_testlets(settings: DatasetSettings, design: str, fold: int, models: list[str]) -> list[Step]:
    trainings = [testlets(design, fold, model) for model in models]
    return [each for training in trainings for each in (*training.inputs(settings), training)]


@step(
    "mst/{design}/fold_{fold}/replays",
    each=_each_design,
    after=lambda settings, design, fold: _with_testlets(settings, design, fold, settings.models),
    settings=[*TESTING, "testlets", "models", "panel_model"],
)
def contest(work: Work, design: str, fold: int) -> Product:
    """One row per answer predicted, by the panel and by testlets, for test students and simulated ones."""
    model, models = work.settings.panel_model, work.settings.models
    if not (made := stored_panels(work, design, fold)):
        return _NOT_RUN
    losses = {each: work[testlets(design, fold, each)].table("history")["validation_loss"].min() for each in models}
    best = model if np.isnan(losses[model]) else min(losses, key=losses.__getitem__)
    by_model = {each: Fold(work, fold, each, made.design.questions) for each in (model, best)}
    searched = {
        each: stored.test(stored.learned("uats", "testlets", testlets(design, fold, each)), made.design.module_length)
        for each, stored in by_model.items()
    }
    same, items = by_model[model], np.array(work[panels(design, fold)].record("candidates")["items"])
    outcomes, files = {}, dict[str, Content]()
    for name, test in ((MST, multistage_test(same.context, made)), (SAME_MODEL, searched[model])):
        outcomes["simulated", name] = simulate_design(test, same.bank, items, f"fold {fold}", work.settings.seed)
    students = same.test_students(_MOST_TEST_STUDENTS)
    if not students.is_empty:
        panel = multistage_test(same.context, made, same.constraints)
        results = {each: students.run(test) for each, test in searched.items()}
        for name, result in ((MST, students.run(panel)), (SAME_MODEL, results[model]), (BEST_MODEL, results[best])):
            outcomes["replay", name] = result.predictions, result.traces
        files["routes.parquet"] = _routes(panel, students)
    uses = pd.DataFrame(
        {"source": source, "method": name, "questions": len(traces) / traces["student_id"].nunique()}
        | exposure_statistics(traces["student_id"], traces["item_id"], len(same.bank))
        for (source, name), (_, traces) in outcomes.items()
    )
    files |= {f"{source}_{name}.parquet": predictions for (source, name), (predictions, _) in outcomes.items()}
    files |= {"exposure.parquet": uses, "choice.json": {"best_model": best}}
    return Product(files, outcomes["simulated" if students.is_empty else "replay", MST][0], {"best_model": best})


@step(
    "mst/testlet_sizes/fold_{fold}",
    each=lambda settings: [(fold,) for fold in range(settings.folds) if settings.designs],
    after=lambda settings, fold: _with_testlets(settings, settings.designs[0], fold, [settings.panel_model]),
    settings=[*TESTING, "testlets", "designs", "panel_model"],
)
def sizes(work: Work, fold: int) -> Product:
    """One row per test student, selector and testlet size, with the squared error of ability.

    The network has no unit for a node, so the one that was trained for the first design serves every size.
    As in the paper's experiment, there are no constraints.
    """
    model = work.settings.panel_model
    stored, training = Fold(work, fold, model), testlets(work.settings.designs[0], fold, model)
    students = stored.test_students(_MOST_SIZE_STUDENTS)
    truth = pd.Series(
        full_record_abilities(stored.context.model, students.responses)[0], students.responses.student_ids
    )
    selectors = {
        "uats": stored.learned("uats", "testlets", training if work[training].names else None),
        "fisher": SELECTORS["fisher"](stored.context),
    }
    tables = []
    for name, selector in selectors.items():
        for size in (size for size in _TESTLET_SIZES if size <= stored.test_length):
            test = AdaptiveTest(stored.context.model, selector, FixedLength(stored.test_length), size)
            last = students.run(test).traces.groupby("student_id")["ability"].last()
            errors = (last - truth[last.index]) ** 2
            tables.append(errors.rename("squared_error").reset_index().assign(selector=name, size=size))
    table = pd.concat(tables, ignore_index=True)
    return Product({"errors.parquet": table}, table)


def _routes(test: AdaptiveTest, students: Replay) -> pd.DataFrame:
    return pd.concat(
        follow_routes(test, batch.pool, batch.answer, torch.where(batch.query.present, batch.query.items, -1))
        for batch in students.batches
    )
