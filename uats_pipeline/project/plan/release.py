"""The steps that make a release from everyone outside the holdout, with the choices that the folds made."""

from collections.abc import Iterator

from uats_pipeline.project import step as names
from uats_pipeline.project.dataset import OPERATIONAL_KEYS, DatasetSettings
from uats_pipeline.project.methods import candidate_methods
from uats_pipeline.project.plan.adaptive import CONVERGED, TESTING
from uats_pipeline.project.step import LOG, RECIPE, RELEASE_BANK, RELEASE_PANELS, Step
from uats_pipeline.training.registry import LEARNERS

_PROMOTION = {"promoted": "It is on the current release's scale, and no worse on the holdout."}


def release_steps(settings: DatasetSettings) -> Iterator[Step]:
    design, after = next(iter(settings.mst.design_names), None), [names.MASTERY]
    for fold in range(settings.folds):
        after += [step for method in candidate_methods(settings) for step in names.selector_steps(method, fold)]
        after += [
            *(names.replay_step(method, fold) for method in candidate_methods(settings)),
            *(names.testlets_step(design, model, fold) for model in settings.models if design),
        ]
    description = "One record of what the folds chose: the model, its structure, the selector and the epochs."
    yield Step(
        RECIPE,
        "release:recipe",
        description,
        after,
        ["folds"],
        {"design": design, "candidates": candidate_methods(settings)},
    )
    description = "One row per item that is not miskeyed, on the scale of the current release."
    yield Step(
        RELEASE_BANK, "release:bank", description, [LOG, RECIPE], ("exclude_items", "calibration"), checks=CONVERGED
    )
    inputs = [LOG, RECIPE, RELEASE_BANK]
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
    yield Step(names.RELEASE_PRIORS, "release:mastery_priors", description, [LOG], ("exclude_items", "seed", "mastery"))
    yield Step(
        names.BUNDLE,
        "bundle:bundle",
        "One immutable, versioned bundle for live sittings. It becomes current if its checks pass.",
        [*inputs, RELEASE_PANELS, names.RELEASE_CAT, names.RELEASE_TESTLETS, names.RELEASE_PRIORS],
        [key for key in DatasetSettings.model_fields if key not in (*OPERATIONAL_KEYS, "preset")],
        advice=_PROMOTION,
    )
