"""The graph after the log. It is a module apart because it loads torch, which reading a log does not need."""

import dagster as dg

from uats_pipeline.defs.assets.banks import bank_asset
from uats_pipeline.defs.assets.evaluation import metrics_asset, report_asset
from uats_pipeline.defs.assets.folds import folds_asset
from uats_pipeline.defs.assets.recommendation import choice_asset, recovery_asset
from uats_pipeline.defs.assets.review import review_asset
from uats_pipeline.defs.assets.selectors import replay_asset, training_asset
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.methods import scored_methods
from uats_pipeline.training.registry import LEARNERS


def calibration_assets(dataset: Dataset) -> list[dg.AssetsDefinition]:
    return [review_asset(dataset), *(bank_asset(dataset, model, None) for model in dataset.settings.models)]


def evaluation_assets(dataset: Dataset) -> list[dg.AssetsDefinition]:
    assets = [folds_asset(dataset), metrics_asset(dataset), report_asset(dataset)]
    for fold in range(dataset.settings.folds):
        assets += [bank_asset(dataset, model, fold) for model in dataset.settings.models]
        assets += [choice_asset(dataset, fold), recovery_asset(dataset, fold)]
        for model, selector in scored_methods(dataset.settings):
            assets.append(replay_asset(dataset, model, fold, selector))
            if selector in LEARNERS:
                assets.append(training_asset(dataset, model, fold, selector))
    return assets
