"""The pass decision: the classical test that it is compared with, and the comparison."""

from dataclasses import replace
from typing import Any

import pandas as pd

from uats_pipeline.base.encoding import Content
from uats_pipeline.evaluation.classification import simulated_classification
from uats_pipeline.evaluation.decisions import choose_confidence, shortfalls, stops, study_decisions
from uats_pipeline.evaluation.methods import reference_for
from uats_pipeline.project.settings.dataset import DatasetSettings
from uats_pipeline.project.settings.methods import candidate_methods
from uats_pipeline.project.step import Step, step
from uats_pipeline.project.steps.folds import TESTING, protocol
from uats_pipeline.project.steps.replays import choice, recommended, replay, replayed
from uats_pipeline.project.steps.support import inputs
from uats_pipeline.project.steps.support.fold import Fold
from uats_pipeline.project.steps.support.scoring import SCORING, scored
from uats_pipeline.project.steps.training import fold_test
from uats_pipeline.project.store.stamps import Stored
from uats_pipeline.project.work import Product, Work
from uats_pipeline.selection.at_cut import InformationAtCut
from uats_pipeline.stopping.settings import PASS_MARK


def _inputs(settings: DatasetSettings) -> list[Step]:
    tested = [each for fold in range(settings.folds) for each in replayed(candidate_methods(settings), fold)]
    return [*choice.steps(settings), *tested]


@step(
    "decisions",
    each=lambda settings: [()] if settings.pass_mark else [],
    after=_inputs,
    settings=lambda settings: [
        *TESTING,
        *SCORING,
        "stopping",
        "folds",
        "uats.question_cost",
        "models",
        "selectors",
        *settings.selectors,
    ],
)
def decisions(work: Work) -> Product:
    """One row per group and measure of the pass decision, with its length against the best classical test's."""
    settings, folds = work.settings, range(work.settings.folds)
    ours = [work[replay(recommended(work, fold), fold)] for fold in folds]
    if "passing.json" not in ours[0].names:
        return Product({}, pd.DataFrame(), {"passed over": "The log does not show who passed the full form."})
    classical = {}
    if (reference := reference_for(settings.models)) in candidate_methods(settings):
        standard = [work[replay(reference, fold)].table("scores") for fold in folds]
        classical = {"at_estimate": standard, "at_cut": [_at_cut(work, fold) for fold in folds]}
    rules = [
        each.record("passing") | {"confidence": settings.stopping.confidence or confidence_from([each])}
        for each in ours
    ]
    tests = [
        _with_ends(each.table("scores"), settings.stopping.rule, rule) for each, rule in zip(ours, rules, strict=True)
    ]
    study = study_decisions(
        pd.concat(tests, ignore_index=True),
        {name: pd.concat(tables, ignore_index=True) for name, tables in classical.items()},
        inputs.groups(work),
        protocol(work).test_length,
        settings.seed,
    )
    by_fold = pd.DataFrame([rule | _simulated(work, fold, rule) for fold, rule in enumerate(rules)])
    files: dict[str, Content] = {f"{name}.parquet": table for name, table in (vars(study) | {"rules": by_fold}).items()}
    return Product(files, study.decisions, {"decisions": study.decisions, "against_classical": study.savings})


def confidence_from(replays: list[Stored]) -> float:
    """The one that these replays' validation students choose."""
    passing = replays[0].record("passing")
    return choose_confidence(
        [shortfalls(each.table("validation_scores"), passing["test_length"], passing["longest"]) for each in replays]
    )


def _with_ends(tests: pd.DataFrame, rule: str, passing: dict[str, Any]) -> pd.DataFrame:
    if rule != PASS_MARK:
        return tests.assign(stops_at=tests.get("stops_at", passing["test_length"]))
    lengths = stops(tests, passing["confidence"], passing["longest"])
    return tests.assign(stops_at=lengths.repeat(len(tests) // len(lengths)))


def _at_cut(work: Work, fold: int) -> pd.DataFrame:
    stored = Fold(work, fold, reference_for(work.settings.models).model)
    assert stored.pass_mark is not None
    return scored(work, stored, stored.test(InformationAtCut(stored.context, stored.pass_mark.ability)))[0]


def _simulated(work: Work, fold: int, passing: dict[str, Any]) -> dict[str, float]:
    (stored, test), stopping = fold_test(work, recommended(work, fold), fold), work.settings.stopping
    assert stored.pass_mark is not None
    pass_mark = replace(stored.pass_mark, shift=passing["shift"], widening=passing["widening"])
    if stopping.rule == PASS_MARK:
        rule = replace(stopping, confidence=passing["confidence"])
        test = replace(test, stopping=rule.build(passing["longest"], chance_of_passing=pass_mark.chance_in))
    return simulated_classification(test, pass_mark, work.settings.seed) | {"max_marks": pass_mark.form.max_marks}
