"""The bilevel problem at one step of the test (Yu et al., 2024, equations 5 to 8)."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits

from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.models.interface import ResponseModel
from uats_pipeline.simulation.batches import Query
from uats_pipeline.training.settings import BilevelSettings


def query_loss(
    model: ResponseModel,
    before: Sittings,
    candidates: Tensor,
    answers: Tensor,
    weights: Tensor,
    query: Query,
    settings: BilevelSettings,
) -> Tensor:
    """The outer loss, summed over query responses, if each candidate's answer counted by its weight.

    `candidates`, `answers` and `weights` are (S, K). The result is differentiable in `weights`.
    """
    credit, present = query.credit.to(weights), query.present.to(weights)
    if settings.inner == "model":
        chance = model.predict(model.update(before.belief, candidates, answers, weights), query.items)
        return binary_cross_entropy(chance.clamp(1e-6, 1 - 1e-6), credit, present, reduction="sum")
    moved = descend(model, before, candidates, answers, weights, settings) - before.belief.mean
    logit, gradient = model.linearize(before.belief.mean, query.items)
    logit = logit + _along(gradient, moved)
    return binary_cross_entropy_with_logits(logit, credit, present, reduction="sum")


def descend(
    model: ResponseModel,
    before: Sittings,
    candidates: Tensor,
    answers: Tensor,
    weights: Tensor,
    settings: BilevelSettings,
) -> Tensor:
    """Ability (S, D) after K gradient steps toward the posterior mode, warm-started at the belief.

    The standard normal prior makes the inner loss strongly convex. The loss grows steeper with each answer,
    so steps are scaled by the belief's covariance, which lets one step size serve the whole test.
    Logits are taken as linear in ability about the start. That is exact without guessing, partial credit or NeuralCDM.
    """
    items = torch.cat([before.asked_items, candidates], dim=1)
    credit = torch.cat([before.answers, answers.to(weights)], dim=1)
    weights = torch.cat([before.was_asked.to(weights), weights], dim=1)
    step = settings.inner_step_size * before.belief.covariance
    start = ability = before.belief.mean
    logit, gradient = model.linearize(start, items)
    if model.has_partial_credit:
        weights = weights * model.mark_curves(start, items).trials
    for _ in range(settings.inner_steps):
        residual = weights * ((logit + _along(gradient, ability - start)).sigmoid() - credit)
        ability = ability - _along(step, ability + _along(gradient.mT, residual))
    return ability


def _along(matrices: Tensor, vectors: Tensor) -> Tensor:
    if matrices.shape[2] == 1:
        return matrices[..., 0] * vectors
    if matrices.shape[1] == 1:
        return (matrices[:, 0] * vectors).sum(1, keepdim=True)
    return (vectors[:, None] @ matrices.mT)[:, 0]
