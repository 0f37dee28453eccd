"""The steps that make a release from everyone outside the holdout, with the choices that the folds made."""

from collections.abc import Iterator

from uats_pipeline.project import step as names
from uats_pipeline.project.dataset import DatasetSettings, release_keys
from uats_pipeline.project.lineage import baseline_holds, release_is_shelved
from uats_pipeline.project.methods import candidate_methods
from uats_pipeline.project.plan.adaptive import CONVERGED, TESTING
from uats_pipeline.project.step import BASELINE, LOG, RECIPE, RELEASE_BANK, RELEASE_PANELS, Step
from uats_pipeline.training.registry import LEARNERS

_PROMOTION = {"promoted": "It keeps the current release's scale, scores and length, and predicts no worse."}


def release_steps(settings: DatasetSettings) -> Iterator[Step]:
    description = "One record of the current release, which the new one is built on, and of the answers that it used."
    every_key = [*release_keys(settings.models, settings.selectors), *settings.selectors]
    yield Step(BASELINE, "baseline:baseline", description, [LOG], every_key, still_holds=baseline_holds)
    design, after = next(iter(settings.mst.design_names), None), [BASELINE, names.MASTERY]
    candidates = candidate_methods(settings)
    for fold in range(settings.folds):
        for method in candidates:
            after += [*names.selector_steps(method, fold), names.replay_step(method, fold)]
        after += [names.testlets_step(design, model, fold) for model in settings.models if design]
    description = "One record of the model, the selector and the length: the current release's, or the folds' choice."
    arguments = {"design": design, "candidates": candidates}
    yield Step(RECIPE, "recipe:recipe", description, after, ["folds", "retraining"], arguments)
    description = "One row per live item, on the scale of the current release, with every item's status."
    keys: tuple[str, ...] = ("exclude_items", "calibration", "equivalent_groups", "retraining")
    yield Step(RELEASE_BANK, "release_bank:bank", description, [LOG, BASELINE, RECIPE], keys, checks=CONVERGED)
    inputs = [LOG, BASELINE, RECIPE, RELEASE_BANK]
    description = "One row per item in a module of each released design."
    yield Step(RELEASE_PANELS, "release:panels", description, inputs, (*TESTING, "mst"))
    description = "One row per epoch of training the released CAT's selector, with its weights."
    yield Step(names.RELEASE_CAT, "release:cat", description, inputs, (*TESTING, *LEARNERS, "stopping"))
    description = "One row per epoch of training the released testlets, with their weights."
    yield Step(
        names.RELEASE_TESTLETS,
        "release:testlets",
        description,
        [*inputs, RELEASE_PANELS],
        (*TESTING, "testlets", "mst", "stopping"),
    )
    description = "One row per skill, with the mastery rule's prior."
    keys = ("exclude_items", "seed", "mastery")
    yield Step(names.RELEASE_PRIORS, "release:mastery_priors", description, [LOG, BASELINE], keys)
    yield Step(
        names.BUNDLE,
        "bundle:bundle",
        "One immutable, versioned bundle for live sittings. It becomes current if its checks pass.",
        [*inputs, RELEASE_PANELS, names.RELEASE_CAT, names.RELEASE_TESTLETS, names.RELEASE_PRIORS],
        every_key,
        advice=_PROMOTION,
        still_holds=release_is_shelved,
    )
