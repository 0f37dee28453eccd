"""Which pairs of model and selector a dataset scores, and how the recommended one is followed across folds."""

from uats_pipeline.evaluation.comparison import RECOMMENDED, RECOMMENDED_MODEL, RECOMMENDED_RULE, Method
from uats_pipeline.project.dataset import DatasetSettings
from uats_pipeline.training.registry import LEARNERS, UNTRAINED


def candidate_methods(settings: DatasetSettings) -> list[Method]:
    return [Method(model, selector) for model in settings.models for selector in settings.selectors]


def scored_methods(settings: DatasetSettings) -> list[Method]:
    """The candidates, and each learned one as it was before training."""
    return list(dict.fromkeys(each for method in candidate_methods(settings) for each in (_untrained(method), method)))


def methods_by_fold(settings: DatasetSettings, chosen: list[Method]) -> dict[Method, list[Method]]:
    """For each row of the comparison, the method behind it in each fold. `chosen` is each fold's recommendation."""
    rows = {method: [method] * len(chosen) for method in scored_methods(settings)}
    if RECOMMENDED_MODEL.selector in settings.selectors:
        rows[RECOMMENDED_MODEL] = [method._replace(selector=RECOMMENDED_MODEL.selector) for method in chosen]
    return rows | {RECOMMENDED_RULE: [_untrained(method) for method in chosen], RECOMMENDED: chosen}


def _untrained(method: Method) -> Method:
    return method._replace(selector=method.selector + UNTRAINED) if method.selector in LEARNERS else method
