"""What a release is made of: as the current one is, unless there is none or the settings have changed."""

from statistics import fmean, median_low, mode
from typing import Any

import pandas as pd

from uats_pipeline.evaluation.decisions import USUAL_CONFIDENCE
from uats_pipeline.evaluation.lengths import length_for
from uats_pipeline.evaluation.methods import GIVEN
from uats_pipeline.models.anchoring.fit import can_anchor
from uats_pipeline.project.settings.dataset import DatasetSettings
from uats_pipeline.project.settings.methods import candidate_methods, recommendable
from uats_pipeline.project.step import Step, step
from uats_pipeline.project.steps.banks import fold_bank
from uats_pipeline.project.steps.baseline import Baseline, baseline
from uats_pipeline.project.steps.decisions import confidence_from
from uats_pipeline.project.steps.multistage import testlets
from uats_pipeline.project.steps.replays import replay, replayed
from uats_pipeline.project.steps.stopping import mastery
from uats_pipeline.project.steps.training import training
from uats_pipeline.project.store.stamps import Stored
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.release import CAT
from uats_pipeline.stopping.settings import PASS_MARK
from uats_pipeline.training.recommendation import chosen_method, recommend
from uats_pipeline.training.registry import LEARNERS

_AS_MODELLED = {"shift": 0.0, "widening": 1.0}
_CAT_KEYS = ["test_length", "length_target", "stopping", "pass_mark", "cost"]


def _testlet_trainings(settings: DatasetSettings, model: str) -> list[Step]:
    return [
        testlets(design, fold, model) for design in settings.mst.multistage_names[:1] for fold in range(settings.folds)
    ]


def _inputs(settings: DatasetSettings) -> list[Step]:
    tested = [each for fold in range(settings.folds) for each in replayed(candidate_methods(settings), fold)]
    trainings = [each for model in settings.models for each in _testlet_trainings(settings, model)]
    return [baseline(), mastery(), *tested, *trainings]


@step(
    "release/recipe",
    after=_inputs,
    settings=["folds", "models", "selectors", "mst.multistage_names", "retraining", "uats.question_cost", *_CAT_KEYS],
)
def recipe(work: Work) -> Product:
    """One record of the model, the selector and the length: the current release's, or the folds' choice.

    The folds' choices are the recommended method over all their validation students, their commonest structure,
    and their median epoch and confidence.
    """
    folds, base, candidates = range(work.settings.folds), Baseline(work), recommendable(work.settings)
    bank = base.release.bank if base.name else None
    if bank and base.keeps("models"):
        candidates = [each for each in candidates if each.model == bank.model] or candidates
    if base.keeps("selectors", "goal", "cost"):
        selector = base.release.plan["adaptive"][CAT]["selector"]
        candidates = [each for each in candidates if each.selector == selector] or candidates
    losses = {each: pd.concat([work[replay(each, fold)].table("validation") for fold in folds]) for each in candidates}
    method = chosen_method(recommend(losses))

    structures = [work[fold_bank(method.model, fold)].record("calibration")["structure"] for fold in folds]
    structure = dict(mode(tuple(each.items()) for each in structures))
    if bank and bank.model == method.model and base.keeps(method.model):
        structure = bank.structure
    is_same_model = bank is not None and (bank.model, bank.structure) == (method.model, structure)

    def epochs(steps: list[Step]) -> int:
        chosen = [int(work[each].table("history")["chosen"].idxmax()) for each in steps if work[each].names]
        return median_low(chosen or [0])

    confidence = median_low(each["confidence"] for each in work[mastery()].record("summary")["folds"])
    record = method._asdict() | {
        "structure": structure,
        "carries_bank": method.model != GIVEN
        and is_same_model
        and can_anchor(method.model)
        and work.settings.retraining.carry_bank,
        "epochs": epochs([training(method, fold) for fold in folds if method.selector in LEARNERS]),
        "testlet_epochs": epochs(_testlet_trainings(work.settings, method.model)),
        "test_length": base.length,
        "cat": _cat_rule(work, base, [work[replay(method, fold)] for fold in folds]),
        "confidence": base.release.plan["mastery"]["confidence"]
        if not base.relearns() and base.keeps("mastery")
        else confidence,
    }
    return Product({"recipe.json": record}, facts={"recipe": record})


def _cat_rule(work: Work, base: Baseline, replays: list[Stored]) -> dict[str, Any]:
    """The CAT's `length`, with the `confidence`, `shift` and `widening` for any pass mark.

    Validation students choose each of them once. It is chosen again only when a setting that bears on it changes.
    """
    stopping, earlier = work.settings.stopping, base.release.plan["adaptive"][CAT] if base.name else {}
    passing = [each.record("passing") for each in replays if "passing.json" in each.names]
    rule: dict[str, Any] = {"confidence": USUAL_CONFIDENCE, **_AS_MODELLED}
    if "passing" in earlier and (not passing or base.keeps("pass_mark", "models", "test_length", "stopping")):
        rule |= {name: earlier["passing"][name] for name in _AS_MODELLED} | {
            "confidence": earlier["stopping"]["confidence"]
        }
    elif passing:
        rule |= {name: round(fmean(each[name] for each in passing), 3) for name in _AS_MODELLED}
        rule["confidence"] = confidence_from(replays)
    rule["confidence"] = stopping.confidence or rule["confidence"]

    if base.keeps("test_length", "length_target", "cost") and earlier["stopping"]["rule"] == stopping.rule:
        return rule | {"length": earlier["length"]}
    if target := work.settings.length_target:
        lengths = (
            pd.concat(each.table("validation_lengths") for each in replays).groupby("questions", as_index=False).mean()
        )
        allowed = lengths["questions"].between(stopping.min_questions, work.settings.test_length or len(lengths))
        length, is_met = length_for(target, lengths[allowed])
        return rule | {"length": length, "meets_target": is_met}
    runs_on = passing and stopping.rule == PASS_MARK
    return rule | {"length": max(passing[0]["longest"], base.length) if runs_on else base.length}
