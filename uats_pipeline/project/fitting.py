"""Calibrate a dataset's banks by its settings, with any model options chosen on validation students."""

import warnings
from functools import partial
from typing import Any

import torch

from uats_pipeline.errors import ConvergenceWarning, UnlinkedScalesWarning
from uats_pipeline.evaluation.folds import assign_folds, default_test_length, query_flags
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.calibration import calibrate
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.project.dataset import DatasetSettings
from uats_pipeline.project.fold import Fold
from uats_pipeline.project.results import Results
from uats_pipeline.training.structure_search import search_structure
from uats_pipeline.training.validation import Validation


def fit_bank(results: Results, model: str, fold: int | None, device: torch.device) -> Bank:
    """From one fold's training students or, if `fold` is None, from everyone."""
    settings, responses = results.dataset.settings, results.responses(fold)
    choices = settings.structure_choices(model)
    if not choices:
        return _calibrate(responses, model, settings, device)
    if fold is not None:
        fit = partial(_calibrate, responses, model, settings, device)
        return search_structure(fit, choices, Fold(results, fold, device).validation, settings.seed, device)

    # The same search as in a fold, on a fifth of the students, and then one fit on all of them.
    roles = assign_folds(responses, 1, settings.seed)
    is_held_out = roles["role"] == "validation"
    training, held_out = (responses.of_students(roles["student_id"][rows]) for rows in (~is_held_out, is_held_out))
    length = settings.test_length or default_test_length(responses, query_flags(responses, settings.seed))
    validation = Validation(held_out, length, settings.seed, device)
    structure = {option: values[0] for option, values in choices.items()}
    if len(training.item) and not validation.is_empty:
        fit = partial(_calibrate, training, model, settings, device)
        structure = search_structure(fit, choices, validation, settings.seed, device).structure
    return _calibrate(responses, model, settings, device, **structure)


def _calibrate(
    responses: ResponseMatrix, model: str, settings: DatasetSettings, device: torch.device, **structure: Any
) -> Bank:
    # In the pipeline, a check reports on convergence, and the protocol on unlinked groups.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", UnlinkedScalesWarning)
        return calibrate(responses, model, **dict(settings.calibration), device=device, **structure)
