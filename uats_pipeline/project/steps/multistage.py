"""Each fold's panels and testlets, and the comparison of the two."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.programme import InfeasibleError
from uats_pipeline.encoding import Content
from uats_pipeline.evaluation.exposure import exposure_statistics
from uats_pipeline.evaluation.full_record import full_record_abilities
from uats_pipeline.evaluation.multistage import (
    BEST_MODEL,
    MST,
    SAME_MODEL,
    follow_routes,
    replayable_items,
    simulate_design,
)
from uats_pipeline.evaluation.replay import Replay
from uats_pipeline.models.bank import Bank
from uats_pipeline.mst.assembly import assemble
from uats_pipeline.mst.cuts import ABILITIES, module_curves
from uats_pipeline.mst.design import Design
from uats_pipeline.mst.panels import Panels
from uats_pipeline.mst.routing import multistage_test
from uats_pipeline.project import inputs
from uats_pipeline.project.dataset import DatasetSettings
from uats_pipeline.project.fold import Fold
from uats_pipeline.project.step import bank_step, panels_step, testlets_step
from uats_pipeline.project.steps.selectors import trained
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.packing import pack_panels, unpack_panels
from uats_pipeline.training.bilevel import uats_search
from uats_pipeline.training.early_stopping import Training

_MOST_TEST_STUDENTS = 4000
_MOST_SIZE_STUDENTS = 1000
_TESTLET_SIZES = (1, 2, 3, 5, 10, 20)
_NOT_RUN = Product({}, pd.DataFrame(), {"passed over": "The design was not assembled."})


def panels(work: Work, design: str, fold: int, model: str) -> Product:
    """A design that the fold's bank cannot fill is passed over, with the reason."""
    bank, students = inputs.stored_bank(work, bank_step(model, fold)), inputs.in_role(work, fold, "train").student_ids
    length, settings = inputs.protocol(work).test_length, inputs.evaluated_settings(work)
    seconds = inputs.mean_seconds(work, students) if settings.mst.max_module_time_s else None
    shape = Design.parse(design, length, len(bank))
    items = replayable_items(bank, len(students), sum(shape.widths) * shape.module_length * settings.mst.panels)
    try:
        try:
            made = assembled(settings, bank, design, length, seconds, items)
        except InfeasibleError:
            items = np.arange(len(bank))
            made = assembled(settings, bank, design, length, seconds, items)
    except InfeasibleError as error:
        return Product({"passed_over.json": {"reason": str(error)}}, pd.DataFrame(), {"passed over": str(error)})
    index = pd.Index(bank.parameters["item_id"]).get_indexer(made.modules["item_id"])
    _, information = module_curves(bank.response_model(), made.modules, index)
    curves = (
        information.set_axis(ABILITIES, axis=1)
        .iloc[:, ::4]
        .stack()
        .rename_axis(["panel", "stage", "module", "ability"])
    )
    files = {"curves.parquet": curves.rename("information").reset_index(), "candidates.json": {"items": items.tolist()}}
    return Product(pack_panels(made) | files, made.modules, made.solver | {"cuts": made.cuts.head(50)})


def assembled(
    settings: DatasetSettings,
    bank: Bank,
    design: str,
    test_length: int,
    seconds: pd.Series | None,
    items: np.ndarray | None = None,
) -> Panels:
    """`seconds` is each item's expected time, by id."""
    ids = bank.parameters["item_id"]
    with _without_stdout():
        return assemble(
            bank,
            design,
            test_length=test_length,
            settings=settings.mst,
            constraints=settings.constraints,
            candidates=None if items is None else ids.iloc[items],
            seconds=None if seconds is None else seconds.reindex(ids),
        )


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
    stored = work[panels_step(design, fold)]
    return None if "passed_over.json" in stored.names else unpack_panels(stored.raw)


def testlets(work: Work, design: str, fold: int, model: str) -> Product:
    if not (made := stored_panels(work, design, fold)):
        return _NOT_RUN
    stored, settings = Fold(work, fold, model, made.design.questions), work.settings.testlets
    validation = None if stored.validation.is_empty else stored.validation
    learner = uats_search(
        stored.context, settings if validation else replace(settings, max_epochs=0), made.design.module_length
    )
    return trained(
        work, learner, Training(learner, inputs.in_role(work, fold, "train"), stored.test_length, validation)
    )


def replays(work: Work, design: str, fold: int, model: str, models: list[str]) -> Product:
    if not (made := stored_panels(work, design, fold)):
        return _NOT_RUN
    losses = {
        each: work[testlets_step(design, each, fold)].table("history")["validation_loss"].min() for each in models
    }
    best = model if np.isnan(losses[model]) else min(losses, key=losses.__getitem__)
    folds = {each: Fold(work, fold, each, made.design.questions) for each in (model, best)}
    searched = {
        each: stored.test(
            stored.learned("uats", "testlets", testlets_step(design, each, fold)), made.design.module_length
        )
        for each, stored in folds.items()
    }
    same, items = folds[model], np.array(work[panels_step(design, fold)].record("candidates")["items"])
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
    return Product(
        files, outcomes["simulated" if students.is_empty else "replay", MST][0], {"best_model": best, "exposure": uses}
    )


def sizes(work: Work, design: str, fold: int, model: str) -> Product:
    """The network has no unit for a node, so the one that was trained for the design serves every size."""
    stored, step = Fold(work, fold, model), testlets_step(design, model, fold)
    students = stored.test_students(_MOST_SIZE_STUDENTS)
    truth = pd.Series(
        full_record_abilities(stored.context.model, students.responses)[0], students.responses.student_ids
    )
    selectors = {
        "uats": stored.learned("uats", "testlets", step if work[step].names else None),
        "fisher": stored.selector("fisher"),
    }
    tables = []
    for name, selector in selectors.items():
        for size in (size for size in _TESTLET_SIZES if size <= stored.test_length):
            last = students.run(stored.test(selector, size)).traces.groupby("student_id")["ability"].last()
            errors = (last - truth[last.index]) ** 2
            tables.append(errors.rename("squared_error").reset_index().assign(selector=name, size=size))
    table = pd.concat(tables, ignore_index=True)
    return Product({"errors.parquet": table}, table)


def _routes(test: AdaptiveTest, students: Replay) -> pd.DataFrame:
    return pd.concat(
        follow_routes(test, batch.pool, batch.answer, torch.where(batch.query.present, batch.query.items, -1))
        for batch in students.batches
    )
