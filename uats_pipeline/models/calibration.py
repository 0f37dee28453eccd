"""From a response log to a bank."""

import warnings
from typing import Any, Literal

import torch

from uats_pipeline.base.devices import resolve_device
from uats_pipeline.errors import ConvergenceWarning, UatsError, UnlinkedScalesWarning, listed, suggest
from uats_pipeline.ingest.log import ResponseLog
from uats_pipeline.models.anchoring.fit import fit_anchored
from uats_pipeline.models.bank import Bank, require_bank
from uats_pipeline.models.interface import FitOptions
from uats_pipeline.models.linkage import describe_unlinked, linked_items
from uats_pipeline.models.logistic.parameters import item_table
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.registry import MODELS


def calibrate(
    log: ResponseLog | ResponseMatrix,
    model: str | None = None,
    *,
    anchor: Bank | None = None,
    prior: Literal["estimated"] | None = "estimated",
    tolerance: float | None = None,
    max_iterations: int = 500,
    device: str | torch.device = "auto",
    **structure: Any,
) -> Bank:
    """Estimate item parameters by marginal likelihood.

    Without an anchor, the scale is the one on which the log's students are standard normal.

    Args:
        log: The result of `read_responses`.
        model: `1pl`, `2pl`, `3pl`, `grm`, `mirt` or `neuralcdm`. The default is the anchor's, or else `2pl`. An item
            with partial credit follows the partial credit model under `1pl`, its generalized form under `2pl` and
            `3pl`, the graded response model under `grm`, and the sequential model under `mirt`.
        anchor: An earlier bank whose scale to keep (fixed-parameter calibration; Kim, 2006). Its items keep their
            parameters unless the log shows that they have drifted, and the log's other items are fitted against
            them. The result has the items of both, and its `cohort` has the students' own mean and spread and the
            test of drift. The log should hold only answers that the anchor was not fitted to.
        prior: ``"estimated"`` shrinks each item toward the bank's own distribution, so that an item with few
            answers stays usable. None gives plain marginal maximum likelihood.
        tolerance: Stop when an iteration changes less than this. None is the model's own default.
        max_iterations: A fit that has not converged by then ends with a `ConvergenceWarning`.
        device: `auto`, `cpu` or `cuda`.
        structure: The model's own options. `mirt` has `dimensions`, `guessing` and `residual_sd`.

    Returns:
        The bank. In its `parameters`, an item's chance of a right answer is
        ``guessing + (1 - guessing) / (1 + exp(-discrimination * (ability - difficulty)))``. Under `mirt`, each further
        dimension adds its loading times that ability to the logit.

    Example:
        >>> bank = calibrate(read_responses("2026.csv"))
        >>> later = calibrate(read_responses("2027.csv"), anchor=bank)
        >>> later.cohort.mean, later.cohort.drift.query("drifted")
    """
    anchor = None if anchor is None else require_bank(anchor, "anchor")
    model = model or (anchor.model if anchor else "2pl")
    family = MODELS[model]
    if not isinstance(log, ResponseLog | ResponseMatrix):
        raise UatsError(f"calibrate takes the result of read_responses, not a {type(log).__name__}.")
    if prior not in ("estimated", None):
        raise UatsError(f"prior is {prior!r}. Use 'estimated' or None.")
    if max_iterations < 1:
        raise UatsError("max_iterations must be at least 1.")
    for option in structure.keys() - family.structure.keys():
        known = [*family.structure, "anchor", "prior", "tolerance", "max_iterations", "device"]
        raise UatsError(f"{model} has no option '{option}'. {suggest(option, known)}")
    if anchor and (model, anchor.structure | structure) != (anchor.model, anchor.structure):
        raise UatsError(f"The anchor is a {anchor.model} bank, whose model and options are kept. Give no others.")
    responses = log if isinstance(log, ResponseMatrix) else ResponseMatrix.from_log(log)
    if not len(responses.item):
        raise UatsError("There are no responses to calibrate.")

    options = FitOptions(
        family.structure | structure, prior is not None, tolerance, max_iterations, resolve_device(device)
    )
    bank = fit_anchored(responses, anchor, options) if anchor else _fit_anew(responses, model, options)
    if unlinked := _describe_unanchored(responses, anchor) if anchor else describe_unlinked(responses):
        warnings.warn(unlinked, UnlinkedScalesWarning, stacklevel=2)
    if not bank.convergence.converged:
        warnings.warn(
            f"The {model} calibration did not converge in {bank.convergence.iterations} iterations: "
            f"the last change was {bank.convergence.changes[-1]:.2g}. {bank.convergence.advice}",
            ConvergenceWarning,
            stacklevel=2,
        )
    return bank


def _fit_anew(responses: ResponseMatrix, model: str, options: FitOptions) -> Bank:
    fit, items = MODELS[model].fit(responses, options), responses.item_table
    parameters = item_table(items, fit.parameters, responses.item_credit())
    described = parameters, items, fit.weights, fit.item_prior, fit.convergence
    return Bank(model, options.structure, *described, covariance=fit.covariance)


def _describe_unanchored(responses: ResponseMatrix, anchor: Bank) -> str | None:
    ids = responses.item_table["item_id"]
    is_linked = linked_items(responses, ids.isin(anchor.parameters["item_id"]).to_numpy())
    if (apart := ids[responses.is_answered & ~is_linked]).empty:
        return None
    return f"No answers tie the items {listed(apart)} to the anchor's, so their scale is not linked by data."
