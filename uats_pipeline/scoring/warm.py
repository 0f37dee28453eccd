"""Warm's (1989) weighted likelihood estimate, which no prior draws toward the mean."""

import torch
from torch import Tensor

from uats_pipeline.models.interface import Posterior, ResponseModel
from uats_pipeline.models.logistic.step_control import StepControl
from uats_pipeline.simulation.batches import Query

_STEPS, _LONGEST_STEP, _LIMIT, _NUDGE = 12, 0.75, 8.0, 0.01


def warm_estimate(model: ResponseModel, belief: Posterior, record: Query) -> tuple[Tensor, Tensor]:
    """The overall ability and its standard error. Any other dimensions stay at their posterior means."""
    ability, category = belief.mean.clone(), model.category(record.items, record.credit)[None]
    nudge = torch.zeros_like(ability[:1]).index_fill_(1, category.new_zeros(1), _NUDGE)
    control = StepControl(ability[:, :1], _LONGEST_STEP)
    for _ in range(_STEPS):
        curves, beside = (model.mark_curves(at, record.items) for at in (ability, ability + nudge))
        score, nudged = (each.scores * each.direction[..., 0] * record.present for each in (curves, beside))
        information = (curves.chances * score.square()).sum((0, 2)).clamp(min=1e-6)
        skew = (curves.chances * score * (score.square() + (nudged - score) / _NUDGE)).sum((0, 2))
        pull = score.gather(0, category)[0].sum(1) + skew / (2 * information)
        # The weight adds about one item's curvature, which is all that there is under a perfect score.
        curvature = information + (curves.chances * score.square()).square().sum((0, 2)) / information
        step = control.limit((pull / curvature)[:, None])[:, 0]
        ability[:, 0] = (ability[:, 0] + step).clamp(-_LIMIT, _LIMIT)
    if ability.shape[1] > 1:
        # The other dimensions are unknown too, so the answers tell only what they added to the prior's precision.
        information = information.minimum((belief.standard_error**-2 - 1).clamp(min=1e-6))
    has_answers = record.present.any(1)
    return ability[:, 0].where(has_answers, torch.nan), information.rsqrt().where(has_answers, torch.nan)
