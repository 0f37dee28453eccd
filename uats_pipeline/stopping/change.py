"""The paper's rules: stop when the belief has all but stopped moving. Under several priors, all must agree."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import Progress
from uats_pipeline.administration.sittings import StopReason
from uats_pipeline.models.interface import Estimate
from uats_pipeline.stopping.bama import MasteryBelief
from uats_pipeline.stopping.fixed_length import FixedLength


@dataclass(frozen=True)
class SmallChange(FixedLength):
    """Each of the last two answers moved the `statistic` by less than `epsilon` (the paper's equation 1)."""

    epsilon: float = 0.02
    statistic: Literal["mean", "variance"] = "mean"

    def _early(self, progress: Progress) -> tuple[StopReason, Tensor] | None:
        if len(progress.earlier) < 2:
            return None
        values = [_statistic(belief, self.statistic) for belief in (*progress.earlier, progress.belief)]
        return StopReason.SETTLED, _under_all_priors(are_small([b - a for a, b in pairwise(values)], self.epsilon))


@dataclass(frozen=True)
class SmallDivergence(FixedLength):
    """Each of the last two answers moved the belief by a Kullback-Leibler divergence below `epsilon`."""

    epsilon: float = 0.02

    def _early(self, progress: Progress) -> tuple[StopReason, Tensor] | None:
        if len(progress.earlier) < 2:
            return None
        moves = [before.divergence(after) for before, after in pairwise((*progress.earlier, progress.belief))]
        return StopReason.SETTLED, _under_all_priors(are_small(moves, self.epsilon))


def are_small(moves: list[Tensor], epsilon: float) -> Tensor:
    return torch.maximum(*(move.abs() for move in moves)) < epsilon


def _statistic(belief: Estimate, name: str) -> Tensor:
    if isinstance(belief, MasteryBelief):
        return getattr(belief, name)
    return belief.ability if name == "mean" else belief.standard_error.square()


def _under_all_priors(holds: Tensor) -> Tensor:
    return holds if holds.ndim == 1 else holds.all(1)
