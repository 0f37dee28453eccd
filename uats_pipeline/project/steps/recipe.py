"""What a release is made of: as the current one is, unless there is none or the settings have changed."""

from statistics import median_low, mode

import pandas as pd

from uats_pipeline.evaluation.methods import Method
from uats_pipeline.models.anchoring import can_anchor
from uats_pipeline.project import step as names
from uats_pipeline.project.steps.baseline import Baseline
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.release import CAT
from uats_pipeline.training.recommendation import chosen_method, recommend
from uats_pipeline.training.registry import LEARNERS


def recipe(work: Work, design: str | None, candidates: list[Method]) -> Product:
    """The folds' choices are the recommended method over all their validation students, their commonest structure,
    and their median epoch and confidence.
    """
    folds, base = range(work.settings.folds), Baseline(work)
    bank = base.release.bank if base.name else None
    if bank and base.keeps("models"):
        candidates = [each for each in candidates if each.model == bank.model]
    if base.keeps("selectors"):
        selector = base.release.plan["adaptive"][CAT]["selector"]
        candidates = [each for each in candidates if each.selector == selector] or candidates
    losses = {
        each: pd.concat([work[names.replay_step(each, fold)].table("validation") for fold in folds])
        for each in candidates
    }
    method = chosen_method(recommend(losses))

    structures = [work[names.bank_step(method.model, fold)].record("calibration")["structure"] for fold in folds]
    structure = dict(mode(tuple(each.items()) for each in structures))
    if bank and bank.model == method.model and base.keeps(method.model):
        structure = bank.structure
    is_same_model = bank is not None and (bank.model, bank.structure) == (method.model, structure)

    def epochs(steps: list[str]) -> int:
        chosen = [int(work[step].table("history")["chosen"].idxmax()) for step in steps if work[step].names]
        return median_low(chosen or [0])

    confidence = median_low(each["confidence"] for each in work[names.MASTERY].record("summary")["folds"])
    record = method._asdict() | {
        "structure": structure,
        "carries_bank": is_same_model and can_anchor(method.model) and work.settings.retraining.carry_bank,
        "epochs": epochs([names.training_step(method, fold) for fold in folds if method.selector in LEARNERS]),
        "testlet_epochs": epochs([names.testlets_step(design, method.model, fold) for fold in folds if design]),
        "test_length": base.length,
        "confidence": base.release.plan["mastery"]["confidence"]
        if not base.relearns() and base.keeps("mastery")
        else confidence,
    }
    return Product({"recipe.json": record}, facts=record)
