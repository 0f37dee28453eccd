"""Three ways to turn the logits of an item's M steps into the chances of its M + 1 categories.

With one step, each is the logistic curve. Steps and categories run along the first axis.
"""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

FAR = 1e4
"""A logit this far from zero gives a chance of exactly 0 or 1."""


class StepCurve(Protocol):
    is_ordered: bool
    """Whether each step's logit must be below the one before."""

    def log_chances(self, logits: Tensor) -> Tensor: ...

    def scores(self, logits: Tensor, chances: Tensor, change: Tensor) -> Tensor:
        """The derivative of each category's log chance, when the logits move by `change`. All broadcast."""

    def starting_logits(self, counts: Tensor) -> Tensor:
        """From the number of answers in each category."""


class Adjacent:
    """The generalized partial credit model (Muraki, 1992): a step's logit is that of its category over the last."""

    is_ordered = False

    def log_chances(self, logits: Tensor) -> Tensor:
        return _running_sums(logits).log_softmax(0)

    def scores(self, logits: Tensor, chances: Tensor, change: Tensor) -> Tensor:
        moved = _running_sums(change)
        return moved - (chances * moved).sum(0)

    def starting_logits(self, counts: Tensor) -> Tensor:
        return counts.log().diff(dim=0)


class Cumulative:
    """The graded response model (Samejima, 1969): a step's logit is that of reaching its category or a higher one."""

    is_ordered = True

    def log_chances(self, logits: Tensor) -> Tensor:
        reached, next_one = _before(logits, FAR), _after(logits, -FAR * (len(logits) + 2))
        return logsigmoid(reached) + logsigmoid(-next_one) + (-(next_one - reached).expm1()).log()

    def scores(self, logits: Tensor, chances: Tensor, change: Tensor) -> Tensor:
        reached, next_one = _before(logits, FAR), _after(logits, -FAR * (len(logits) + 2))
        own, other = _before(change, 0.0), _after(change, 0.0)
        return own * (-reached).sigmoid() - other * next_one.sigmoid() + (own - other) / (reached - next_one).expm1()

    def starting_logits(self, counts: Tensor) -> Tensor:
        return -(counts.cumsum(0)[:-1] / counts.sum(0)).logit()


class Sequential:
    """Tutz's (1990) model: a step's logit is that of passing it, for those who passed the one before."""

    is_ordered = False

    def log_chances(self, logits: Tensor) -> Tensor:
        return _running_sums(logsigmoid(logits)) + _after(logsigmoid(-logits), 0.0)

    def scores(self, logits: Tensor, chances: Tensor, change: Tensor) -> Tensor:
        return _running_sums(change * (-logits).sigmoid()) - _after(change * logits.sigmoid(), 0.0)

    def starting_logits(self, counts: Tensor) -> Tensor:
        return ((counts.sum(0) - counts.cumsum(0)) / counts)[:-1].log()


ADJACENT, CUMULATIVE, SEQUENTIAL = Adjacent(), Cumulative(), Sequential()


def _running_sums(values: Tensor) -> Tensor:
    """From zero. Over so short an axis, a product is several times faster than `cumsum`."""
    return torch.tensordot(values.new_ones(len(values) + 1, len(values)).tril(-1), values, dims=1)


def _before(values: Tensor, first: float) -> Tensor:
    return torch.cat([torch.full_like(values[:1], first), values])


def _after(values: Tensor, last: float) -> Tensor:
    return torch.cat([values, torch.full_like(values[:1], last)])
