"""The BAMA belief about one student, in plain numbers."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from uats_pipeline.errors import UatsError
from uats_pipeline.stopping.bama import MasteryBelief


@dataclass(frozen=True)
class Belief:
    """Accuracy is Beta(alpha, beta), and speed is Gamma(shape n, rate gamma). With ``tau=None``, time plays no part."""

    alpha: float
    beta: float
    n: float = 2.0
    gamma: float = 1.0
    tau: float | None = 20.0

    def __post_init__(self) -> None:
        for name in ("alpha", "beta", "n", "gamma", "tau"):
            value = getattr(self, name)
            if not (value is None and name == "tau") and not (value is not None and 0 < value < math.inf):
                raise UatsError(f"{name} is {value}. It must be a number above 0.")

    def update(self, correct: bool, seconds: float | None = None) -> "Belief":
        """The belief after one response. `seconds` of `tau` or more is a time-out, and None is unknown."""
        if correct not in (0, 1):
            raise UatsError(f"correct is {correct!r}. It must be True or False.")
        if seconds is not None and seconds < 0:
            raise UatsError(f"seconds is {seconds}. A time cannot be negative; give None if it is unknown.")
        after = self._batched.update(_tensor(correct), _tensor(math.nan if seconds is None else seconds))
        return replace(
            self, alpha=after.alpha.item(), beta=after.beta.item(), n=after.n.item(), gamma=after.gamma.item()
        )

    @property
    def mean(self) -> float:
        """Of the next score Z, which is also the estimate of the student's level."""
        return self._batched.mean.item()

    @property
    def variance(self) -> float:
        """Of the next score."""
        return self._batched.variance.item()

    @property
    def standard_error(self) -> float:
        """Of the level."""
        return self._batched.standard_error.item()

    @property
    def accuracy(self) -> float:
        return self._batched.accuracy.item()

    def chance_above(self, cut: float) -> float:
        """That the student's true level is at least `cut`."""
        if not 0 < cut < 1:
            raise UatsError(f"cut is {cut}. It must lie between 0 and 1.")
        return self._batched.chance_above(cut).item()

    def kl(self, other: "Belief") -> float:
        """The Kullback-Leibler divergence from this belief's distribution of Z to the other's."""
        if other.tau != self.tau:
            raise UatsError("The two beliefs have different values of tau, so their scores are not comparable.")
        return self._batched.divergence(other._batched).item()

    @cached_property
    def _batched(self) -> MasteryBelief:
        alpha, beta, n, gamma = map(_tensor, (self.alpha, self.beta, self.n, self.gamma))
        return MasteryBelief(alpha, beta, n, gamma, None if self.tau is None else _tensor(self.tau))


def _tensor(value: float) -> torch.Tensor:
    return torch.tensor([float(value)], dtype=torch.float64)
