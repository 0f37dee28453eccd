"""A dataset's steps, in an order in which they can run. Nothing here loads torch."""

from typing import get_args

from uats_pipeline.project.dataset import DatasetSettings
from uats_pipeline.project.plan.adaptive import calibration_steps, fold_steps, log_step, paper_steps, summary_steps
from uats_pipeline.project.plan.multistage import multistage_steps
from uats_pipeline.project.plan.release import release_steps
from uats_pipeline.project.plan.stopping import stopping_steps
from uats_pipeline.project.step import Stage, Step


def plan(settings: DatasetSettings, until: Stage = "release") -> dict[str, Step]:
    evaluation = (fold_steps, multistage_steps, paper_steps, summary_steps, stopping_steps)
    stages = [[log_step], [calibration_steps], evaluation, [release_steps]][: get_args(Stage).index(until) + 1]
    return {step.name: step for stage in stages for part in stage for step in part(settings)}
