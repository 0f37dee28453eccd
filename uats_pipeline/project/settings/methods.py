"""Which pairs of model and selector a dataset scores, and how the recommended one is followed across folds."""

from uats_pipeline.evaluation.methods import RECOMMENDED, RECOMMENDED_MODEL, RECOMMENDED_RULE, Method
from uats_pipeline.project.settings.dataset import DatasetSettings
from uats_pipeline.selection.registry import SELECTORS, is_defined
from uats_pipeline.training.registry import LEARNERS, UNTRAINED

_PAPER_MODELS = ("2pl", "neuralcdm")


def candidate_methods(settings: DatasetSettings) -> list[Method]:
    """Those that validation students choose among."""
    return [Method(model, selector) for model in settings.models for selector in settings.selectors]


def recommendable(settings: DatasetSettings) -> list[Method]:
    """Only UATS can learn when to stop."""
    learns_to_stop = "uats" in settings.selectors and settings.uats.question_cost
    return [each for each in candidate_methods(settings) if each.selector == "uats" or not learns_to_stop]


def paper_methods(settings: DatasetSettings) -> list[Method]:
    """Those of the paper's Table 2, with the dataset's own selectors beside them."""
    selectors = dict.fromkeys([*SELECTORS.built_in, *settings.selectors]) if settings.preset else {}
    return [Method(model, name) for model in _PAPER_MODELS for name in selectors if is_defined(model, name)]


def scored_methods(settings: DatasetSettings) -> list[Method]:
    """The candidates, each learned one as it was before training, and the preset's."""
    own = [each for method in candidate_methods(settings) for each in (_untrained(method), method)]
    return list(dict.fromkeys([*own, *paper_methods(settings)]))


def scored_models(settings: DatasetSettings) -> list[str]:
    return list(dict.fromkeys(method.model for method in scored_methods(settings)))


def methods_by_fold(settings: DatasetSettings, chosen: list[Method]) -> dict[Method, list[Method]]:
    """For each row of the comparison, the method behind it in each fold. `chosen` is each fold's recommendation."""
    rows = {method: [method] * len(chosen) for method in scored_methods(settings)}
    if RECOMMENDED_MODEL.selector in settings.selectors:
        rows[RECOMMENDED_MODEL] = [method._replace(selector=RECOMMENDED_MODEL.selector) for method in chosen]
    return rows | {RECOMMENDED_RULE: [_untrained(method) for method in chosen], RECOMMENDED: chosen}


def _untrained(method: Method) -> Method:
    return method._replace(selector=method.selector + UNTRAINED) if method.selector in LEARNERS else method
