"""A release's tests. Each is fitted outside the holdout, or handed on where the log has nothing to teach it."""

from dataclasses import asdict, replace

import pandas as pd
from torch import Tensor

from uats_pipeline.administration.constraints.blueprint import Blueprint
from uats_pipeline.administration.constraints.forms import require_a_form
from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.constraints.programme import InfeasibleError
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.base.encoding import decode_table, decode_weights
from uats_pipeline.errors import UatsError
from uats_pipeline.models.bank import Bank
from uats_pipeline.mst.panels import Panels
from uats_pipeline.project.step import step
from uats_pipeline.project.steps.baseline import Baseline, baseline
from uats_pipeline.project.steps.folds import TESTING
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.steps.multistage import assembled
from uats_pipeline.project.steps.recipe import recipe
from uats_pipeline.project.steps.release_bank import release_bank, stored_inventory
from uats_pipeline.project.steps.stopping import practice_of
from uats_pipeline.project.steps.support import inputs
from uats_pipeline.project.steps.support.fitting import run_with_checkpoints
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.packing import pack_panels, unpack_panels
from uats_pipeline.release.release import CAT, TESTLETS
from uats_pipeline.scoring.full_form import FullForm, PassMark
from uats_pipeline.scoring.reporting import Reporting
from uats_pipeline.scoring.settings import marks_to_pass
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.selection.uats import on_other_items
from uats_pipeline.simulation.exposure import require_room, with_exposure_cap
from uats_pipeline.simulation.virtual_students import population
from uats_pipeline.stopping.priors import fit_priors
from uats_pipeline.stopping.settings import StoppingSettings
from uats_pipeline.training.bilevel import uats_search
from uats_pipeline.training.early_stopping import Training
from uats_pipeline.training.learner import Learner
from uats_pipeline.training.registry import LEARNERS
from uats_pipeline.training.settings import selector_options

_INPUTS = [log(), baseline(), recipe(), release_bank()]


@step("release/panels", after=_INPUTS, settings=[*TESTING, "mst", "scale"])
def released_panels(work: Work) -> Product:
    """One row per item in a module of each released design."""
    base, inventory, made = Baseline(work), stored_inventory(work), {}
    settings = work.settings
    cut = (_passing(work, inventory.live) or {}).get("ability") if settings.goal == "decision" else None
    earlier = base.release.panels if base.keeps("mst", "test_length") else {}

    def assemble(design: str) -> Panels:
        bank, seconds = inventory.live, inventory.seconds
        panels = assembled(settings.mst, settings.constraints, bank, design, base.length, seconds, cut=cut)
        if settings.scale and panels.scores is not None:
            panels.scores["scaled_score"] = settings.scale(panels.scores["ability"].to_numpy())
        return panels

    for design in work.settings.mst.design_names:
        # A module's length would otherwise follow the size of the bank.
        as_before = [f"{design.split('x')[0]}x{earlier[design].design.module_length}"] if design in earlier else []
        for shape in [*as_before, design]:
            try:
                made[design] = assemble(shape)
                break
            except InfeasibleError as error:
                fault = error
        else:
            if work.settings.mst.designs is not None:
                raise fault
            work.log.warning(f"The release has no multistage test. {fault}")
    files = {
        name: content for design, each in made.items() for name, content in pack_panels(each, f"{design}_").items()
    }
    return Product(
        files | {"designs.json": {"designs": list(made)}},
        facts={"panel": {design: each.solver for design, each in made.items()}},
    )


@step("release/cat_training", after=_INPUTS, settings=[*TESTING, *LEARNERS, "stopping"], trains=True)
def released_cat(work: Work) -> Product:
    """One row per epoch of training the released CAT's selector, with its weights."""
    chosen, context = work[recipe()].record("recipe"), _context(work)
    name, learner = chosen["selector"], None
    if name in LEARNERS:
        learner = LEARNERS[name](context, replace(getattr(work.settings, name), max_epochs=chosen["epochs"]))
    stopping = replace(work.settings.stopping, confidence=chosen["cat"]["confidence"])
    return _adaptive(work, CAT, context, name, learner, chosen["cat"]["length"], stopping, _passing(work, context.bank))


@step("release/testlets_training", after=[*_INPUTS, released_panels()], settings=[*TESTING, "testlets"], trains=True)
def released_testlets(work: Work) -> Product:
    """One row per epoch of training the released testlets, with their weights."""
    stored = work[released_panels()]
    if not (designs := [each for each in stored.record("designs")["designs"] if "-" in each]):
        return Product({})
    shape, context = unpack_panels(stored.raw, f"{designs[0]}_").design, _context(work)
    settings = replace(work.settings.testlets, max_epochs=work[recipe()].record("recipe")["testlet_epochs"])
    learner = uats_search(context, settings, shape.module_length)
    return _adaptive(work, TESTLETS, context, "uats", learner, shape.questions, StoppingSettings())


@step("release/mastery_priors", after=[log(), baseline()], settings=["exclude_items", "seed", "mastery"])
def mastery_priors(work: Work) -> Product:
    """One row per skill, with the mastery rule's prior."""
    base = Baseline(work)
    if base.relearns("mastery", "exclude_items"):
        table = fit_priors(practice_of(work, base.learning_students())[0], work.settings.mastery.tau_s)
    else:
        table = decode_table(base.bundle.files["mastery_priors.parquet"])
    return Product({"mastery_priors.parquet": table})


def _adaptive(
    work: Work,
    kind: str,
    context: SelectorContext,
    name: str,
    learner: Learner | None,
    length: int,
    stopping: StoppingSettings,
    passing: dict[str, float] | None = None,
) -> Product:
    """A learned selector's weights, with the chances that hold it to any exposure cap."""
    model, bank_size, limits = context.model, len(context.bank), work.settings.constraints
    constraints, history, weights = Constraints.of(context.bank, limits, model), pd.DataFrame(), {}
    blueprint = constraints.blueprint or Blueprint.of(context.bank.items, limits)
    require_a_form(blueprint, length)
    require_room(limits.max_exposure, blueprint, length)
    if learner:
        learner.constraints, trained_length = constraints, min(length, Baseline(work).length) if kind == CAT else length
        history, weights = _learn(work, kind, name, learner, context, trained_length), learner.network.state_dict()

    selector, nodes = (learner.selector, learner.nodes) if learner else (SELECTORS[name](context), 1)
    pass_mark = Reporting(context.bank, model, None, passing).pass_mark
    rule = stopping.build(length, selector=selector, chance_of_passing=pass_mark.chance_in if pass_mark else None)
    test = AdaptiveTest(model, selector, rule, nodes, constraints)
    if (
        admission := with_exposure_cap(
            test, limits.max_exposure, bank_size, population(model, bank_size)
        ).constraints.admission
    ) is not None:
        weights["admission"] = admission
    options = selector_options(learner.settings) if learner else {}
    record = {"selector": name, "options": options, "nodes": nodes, "length": length, "stopping": asdict(stopping)}
    record |= {"passing": passing} if passing else {}
    facts = {kind: {"selector": name, "length": length, "stopping_rule": stopping.rule}}
    return Product({"weights.safetensors": weights, "test.json": record, "history.parquet": history}, facts=facts)


def _learn(work: Work, kind: str, name: str, learner: Learner, context: SelectorContext, length: int) -> pd.DataFrame:
    """Train the learner, or give it the current release's weights. Returns one row per epoch."""
    base = Baseline(work)
    keys = "seed", "test_length", *inputs.AIM, *([name] if kind == CAT else [TESTLETS, "mst"])
    if not base.relearns(*keys) and (weights := _earlier_weights(base, kind, name, context)):
        learner.network.load_state_dict(weights)
        return pd.DataFrame()
    students = base.learning_students().on_items(context.bank.items)
    # UATS has its strong start to fall back on. The others start from nothing.
    if name != "uats" and not (students.counts > length).any():
        raise UatsError(
            f"{name} must be trained, and no student has answered more than the test's {length} live items. "
            "Add a log with longer records to the source, or use the selector uats or fisher."
        )
    return run_with_checkpoints(work, Training(learner, students, length, None))


def _earlier_weights(base: Baseline, kind: str, name: str, context: SelectorContext) -> dict[str, Tensor]:
    """Empty if they do not fit this selector and bank."""
    earlier, item_ids = base.release, context.bank.parameters["item_id"]
    is_same_model = (earlier.bank.model, earlier.bank.structure) == (context.bank.model, context.bank.structure)
    if (
        not is_same_model
        or earlier.aim.goal != context.aim.goal
        or earlier.plan["adaptive"].get(kind, {}).get("selector") != name
    ):
        return {}
    weights = decode_weights(base.bundle.files[f"{kind}.safetensors"])
    weights.pop("admission", None)
    if name == "uats":
        return on_other_items(weights, pd.Index(earlier.item_ids).get_indexer(item_ids))
    return weights if earlier.item_ids == item_ids.tolist() else {}


def _context(work: Work) -> SelectorContext:
    inventory, settings = stored_inventory(work), work.settings
    live, seconds = inventory.live, inventory.seconds if settings.cost == "seconds" else None
    if seconds is not None and seconds[live.parameters["item_id"]].isna().all():
        raise UatsError(
            "cost: seconds needs response times, and no live item has any. Add them, or use cost: questions."
        )
    aim = replace(inputs.aim(work, lambda: inputs.outside_holdout(work)), seconds=seconds)
    aim = replace(aim, pass_mark=aim.pass_mark and (_passing(work, live) or {}).get("marks"))
    return SelectorContext(live, live.response_model(work.device), settings.seed, aim)


def _passing(work: Work, bank: Bank) -> dict[str, float] | None:
    """The pass mark on these items. Once set, the standard is an ability, and the mark follows any change of items."""
    if not (wanted := work.settings.pass_mark):
        return None
    base, form = Baseline(work), FullForm(bank, bank.response_model())
    earlier = base.release.plan["adaptive"][CAT].get("passing") if base.keeps("pass_mark") else None
    if earlier and work[release_bank()].record("history")["link"]["check"]["passed"]:
        ability, marks = earlier["ability"], form.mark_for(earlier["ability"])
    else:
        marks = marks_to_pass(wanted, form.max_marks)
        ability = PassMark(form, marks).ability
    fitted = {name: work[recipe()].record("recipe")["cat"][name] for name in ("shift", "widening")}
    return {"marks": marks, "max_marks": form.max_marks, "ability": ability} | fitted
