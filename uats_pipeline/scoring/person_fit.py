"""Whether a student's answers fit one ability, or look like guessing, copying or slips."""

import torch
from torch import Tensor

from uats_pipeline.models.algebra.small_matrices import diagonals
from uats_pipeline.models.interface import Posterior, ResponseModel

UNUSUAL_BELOW = -3.0
_LEAST_ANSWERS = 10


def person_fit(model: ResponseModel, belief: Posterior, items: Tensor, credit: Tensor, present: Tensor) -> Tensor:
    """The standardized log-likelihood of each student's answers (S, K), or NaN if they are too few to judge.

    It allows for the ability having been estimated from those answers (Snijders, 2001; Sinharay, 2016).
    """
    curves = model.mark_curves(belief.mean, items)
    chances, direction = curves.chances * present, curves.direction
    logs = curves.chances.clamp(min=1e-30).log()
    centred = logs - (chances * logs).sum(0)
    excess = (centred.gather(0, model.category(items, credit)[None])[0] * present).sum(1)

    with_ability = ((chances * centred * curves.scores).sum(0)[..., None] * direction).sum(1)
    precision = (direction * (curves.information * present)[..., None]).mT @ direction
    diagonals(precision).add_(1)
    absorbed = (with_ability * torch.linalg.solve_ex(precision, with_ability).result).sum(1)
    variance = (chances * centred.square()).sum((0, 2)) - absorbed
    return (excess / variance.clamp(min=1e-9).sqrt()).where(present.sum(1) >= _LEAST_ANSWERS, torch.nan)
