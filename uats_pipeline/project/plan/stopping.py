"""The steps that compare stopping rules."""

from collections.abc import Iterator

from uats_pipeline.project import step as names
from uats_pipeline.project.dataset import DatasetSettings
from uats_pipeline.project.methods import candidate_methods
from uats_pipeline.project.step import FOLDS, LOG, Step


def stopping_steps(settings: DatasetSettings) -> Iterator[Step]:
    description = "One row per cell of the BAMA paper's Table 1, and one per rule on a simulated population."
    # It reads no fold, but should not run for a dataset that has failed its checks.
    yield Step(names.BAMA_PAPER, "stopping:simulated", description, [FOLDS], ["seed"])
    description = "One row per test student and skill, with the recommended rule's decision, and one per rule."
    yield Step(names.MASTERY, "stopping:mastery", description, [LOG, FOLDS], ("exclude_items", "seed", "mastery"))
    after = [LOG, FOLDS, names.BAMA_PAPER, names.MASTERY]
    for fold in range(settings.folds):
        after += [names.choice_step(fold), *(names.replay_step(each, fold) for each in candidate_methods(settings))]
    description = "One row per rule for ending the adaptive test, with the other tables of the stopping report."
    yield Step(names.STOPPING, "stopping:rules", description, after, ("seed", "folds", "stopping", "simulate"))
    description = "One self-contained HTML page: the recommended stopping rule, what it costs, and its rivals."
    yield Step(names.STOPPING_REPORT, "pages:stopping", description, [names.STOPPING], in_root=True)
