"""The parts of a release, each fitted to everyone outside the holdout."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from statistics import median_low, mode
from typing import Any

import numpy as np
import pandas as pd
import torch

from uats_pipeline.administration.constraints import Constraints
from uats_pipeline.administration.forms import require_a_form
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.programme import InfeasibleError
from uats_pipeline.encoding import Content
from uats_pipeline.errors import UatsError
from uats_pipeline.evaluation.bank_review import is_miskeyed
from uats_pipeline.evaluation.exposure import require_room, with_exposure_cap
from uats_pipeline.evaluation.methods import Method
from uats_pipeline.evaluation.virtual_students import VirtualStudents, on_items, standard_abilities
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.project import inputs
from uats_pipeline.project import step as names
from uats_pipeline.project.fitting import calibrated, run_with_checkpoints
from uats_pipeline.project.steps.banks import described
from uats_pipeline.project.steps.multistage import assembled
from uats_pipeline.project.steps.stopping import practice_of
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.bundle import Bundle
from uats_pipeline.release.linking import link
from uats_pipeline.release.packing import pack_panels, unpack_panels
from uats_pipeline.release.promotion import in_holdout
from uats_pipeline.release.release import Release
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.stopping.priors import fit_priors
from uats_pipeline.stopping.settings import StoppingSettings
from uats_pipeline.training.bilevel import uats_search
from uats_pipeline.training.early_stopping import Training
from uats_pipeline.training.learner import Learner
from uats_pipeline.training.recommendation import chosen_method, recommend
from uats_pipeline.training.registry import LEARNERS
from uats_pipeline.training.settings import selector_options


def recipe(work: Work, design: str | None, candidates: list[Method]) -> Product:
    """The method of lowest mean validation loss, the folds' commonest structure, and their median epoch."""
    folds = range(work.settings.folds)
    method = chosen_method(
        recommend(
            {
                each: pd.concat([work[names.replay_step(each, fold)].table("validation") for fold in folds])
                for each in candidates
            }
        )
    )

    def epochs(steps: list[str]) -> int:
        chosen = [int(work[step].table("history")["chosen"].idxmax()) for step in steps if work[step].names]
        return median_low(chosen or [0])

    structures = [work[names.bank_step(method.model, fold)].record("calibration")["structure"] for fold in folds]
    record = method._asdict() | {
        "structure": dict(mode(tuple(structure.items()) for structure in structures)),
        "epochs": epochs([names.training_step(method, fold) for fold in folds if method.selector in LEARNERS]),
        "testlet_epochs": epochs([names.testlets_step(design, method.model, fold) for fold in folds if design]),
        "test_length": inputs.protocol(work).test_length,
        "confidence": median_low(each["confidence"] for each in work[names.MASTERY].record("summary")["folds"]),
    }
    return Product({"recipe.json": record}, facts=record)


def bank(work: Work) -> Product:
    chosen, students = work[names.RECIPE].record("recipe"), _outside_holdout(work)
    is_faulty = is_miskeyed(calibrated(work, students, "2pl").parameters).to_numpy()
    fitted = calibrated(work, students.of_items(~is_faulty), chosen["model"], **chosen["structure"])
    record: dict[str, Any] = {"left_out": students.item_table["item_id"][is_faulty].tolist(), "link": None}
    files: dict[str, Content] = {}
    if current := current_release(work):
        linked = link(fitted, current.bank)
        fitted, files["drift.parquet"] = linked.bank, linked.items
        drifted = linked.items["item_id"][linked.items["drifted"]].tolist()
        record["link"] = {"to": current.checksum, "mean": linked.mean, "sd": linked.sd, "drifted": drifted}
        record["link"] |= {"check": asdict(linked.check)}
    product = described(work, fitted)
    facts = {"miskeyed": len(record["left_out"]), "link": record["link"] and record["link"]["check"]["message"]}
    return replace(product, files=product.files | files | {"history.json": record}, facts=product.facts | facts)


def current_release(work: Work) -> Release | None:
    shelf = Shelf(work.results.store.folder)
    return Release(Bundle.read(shelf.folder / name)) if (name := shelf.current()) else None


def panels(work: Work) -> Product:
    fitted, students = inputs.stored_bank(work, names.RELEASE_BANK), _outside_holdout(work).student_ids
    length, made = work[names.RECIPE].record("recipe")["test_length"], {}
    for design in work.settings.mst.design_names:
        try:
            made[design] = assembled(work, fitted, design, length, students)
        except InfeasibleError as error:
            if work.settings.mst.designs is not None:
                raise
            work.log.warning(f"The release has no multistage test. {error}")
    files = {
        name: content for design, each in made.items() for name, content in pack_panels(each, f"{design}_").items()
    }
    modules = pd.concat([each.modules.assign(design=design) for design, each in made.items()] or [pd.DataFrame()])
    return Product(
        files | {"designs.json": {"designs": list(made)}},
        modules,
        {design: each.solver for design, each in made.items()},
    )


def cat(work: Work) -> Product:
    chosen, context = work[names.RECIPE].record("recipe"), _context(work)
    name, learner = chosen["selector"], None
    if name in LEARNERS:
        learner = LEARNERS[name](context, replace(getattr(work.settings, name), max_epochs=chosen["epochs"]))
    return _adaptive(work, context, name, learner, chosen["test_length"], work.settings.stopping)


def testlets(work: Work) -> Product:
    stored = work[names.RELEASE_PANELS]
    if not (designs := stored.record("designs")["designs"]):
        return Product({}, pd.DataFrame())
    shape, context = unpack_panels(stored.raw, f"{designs[0]}_").design, _context(work)
    settings = replace(work.settings.testlets, max_epochs=work[names.RECIPE].record("recipe")["testlet_epochs"])
    return _adaptive(
        work, context, "uats", uats_search(context, settings, shape.module_length), shape.questions, StoppingSettings()
    )


def mastery_priors(work: Work) -> Product:
    table = fit_priors(practice_of(work, _outside_holdout(work))[0], work.settings.mastery.tau_s)
    return Product({"mastery_priors.parquet": table}, table)


def _adaptive(
    work: Work, context: SelectorContext, name: str, learner: Learner | None, length: int, stopping: StoppingSettings
) -> Product:
    """A trained selector's weights, with the chances that hold it to any exposure cap."""
    model, bank_size, limits = context.model, len(context.bank), work.settings.constraints
    constraints, history, weights = Constraints.of(context.bank, limits, work.device), pd.DataFrame(), {}
    if constraints.rules:
        require_a_form(constraints.rules.blueprint, np.arange(bank_size), length)
    require_room(limits.max_exposure, bank_size, length)
    if learner:
        everyone = _outside_holdout(work)
        students = everyone.of_items(everyone.item_table["item_id"].isin(context.bank.parameters["item_id"]).to_numpy())
        history, weights = (
            run_with_checkpoints(work, Training(learner, students, length, None)),
            learner.network.state_dict(),
        )

    def population(count: int, key: int) -> Iterator[VirtualStudents]:
        return on_items(model, torch.arange(bank_size, device=work.device), standard_abilities(model, count, key), key)

    selector, nodes = (learner.selector, learner.nodes) if learner else (SELECTORS[name](context), 1)
    test = AdaptiveTest(model, selector, stopping.build(length), nodes, constraints)
    if (
        admission := with_exposure_cap(test, limits.max_exposure, bank_size, population).constraints.admission
    ) is not None:
        weights["admission"] = admission
    options = selector_options(learner.settings) if learner else {}
    record = {"selector": name, "options": options, "nodes": nodes, "length": length, "stopping": asdict(stopping)}
    return Product({"weights.safetensors": weights, "test.json": record, "history.parquet": history}, history, record)


def _context(work: Work) -> SelectorContext:
    fitted = inputs.stored_bank(work, names.RELEASE_BANK)
    return SelectorContext(fitted, fitted.response_model(work.device), work.settings.seed)


def _outside_holdout(work: Work) -> ResponseMatrix:
    everyone = inputs.everyone(work)
    if (is_held_out := in_holdout(everyone)).all():
        raise UatsError("Every student falls in the holdout, so there is no one to train a release on. Add students.")
    return everyone.of_rows(~is_held_out)
