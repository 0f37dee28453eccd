"""The steps that assemble panels, train testlets, and compare the two."""

from collections.abc import Iterator

from uats_pipeline.project import step as names
from uats_pipeline.project.dataset import DatasetSettings
from uats_pipeline.project.methods import designs, panel_model
from uats_pipeline.project.plan.adaptive import TESTING
from uats_pipeline.project.step import FOLDS, LOG, Step


def multistage_steps(settings: DatasetSettings) -> Iterator[Step]:
    steps = [step for fold in range(settings.folds) for step in _fold(settings, fold)]
    yield from steps
    yield Step(
        names.MULTISTAGE,
        "multistage_summary:summary",
        "One row per item in a module of each design and fold, with the comparison of panels and testlets.",
        [FOLDS, *(step.name for step in steps if not step.trains)],
        ("seed", "folds"),
        {"designs": designs(settings), "model": panel_model(settings)},
        in_root=True,
    )


def _fold(settings: DatasetSettings, fold: int) -> Iterator[Step]:
    model, keys = panel_model(settings), (*TESTING, "testlets")
    for number, design in enumerate(designs(settings)):
        panels, place = names.panels_step(design, fold), {"design": design, "fold": fold}
        yield Step(
            panels,
            "multistage:panels",
            f"One row per item in a module of the design {design}, with the cuts and the solver's status.",
            [LOG, FOLDS, names.bank_step(model, fold)],
            (*TESTING, "mst"),
            place | {"model": model},
        )
        inputs = {each: [LOG, FOLDS, panels, names.bank_step(each, fold)] for each in settings.models}
        for each, after in inputs.items():
            description = f"One row per epoch of training UATS to fill the stages of {design} with testlets, on {each}."
            name = names.testlets_step(design, each, fold)
            yield Step(name, "multistage:testlets", description, after, keys, place | {"model": each})
            inputs[each] = [*after, name]
        yield Step(
            names.contest_step(design, fold),
            "multistage:replays",
            "One row per answer predicted, by the panel and by testlets, for test students and simulated ones.",
            [step for after in inputs.values() for step in after],
            keys,
            place | {"model": model, "models": settings.models},
        )
        if number == 0:
            description = "One row per test student, selector and testlet size, with the squared error of ability."
            yield Step(
                names.sizes_step(fold), "multistage:sizes", description, inputs[model], keys, place | {"model": model}
            )
