"""Bayesian adaptive mastery assessment (Sapountzi et al.) in closed form, batched over students.

A response scores ``Z = P (1 - T / tau)+``. Accuracy is Beta(alpha, beta), and speed is Gamma(shape n, rate gamma),
so that a time survives past t with chance ``S(t) = (gamma / (gamma + t))^n``. A student's level is their mean Z.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor

Measure = Literal["accuracy", "z"]

_NODES, _WEIGHTS = (torch.from_numpy(values / 2) for values in np.polynomial.legendre.leggauss(24))
# The time's density falls as exp(-n u), where u = log(1 + t / gamma), and is nothing past this n u.
_FAR_TAIL = 30.0
_ACCURACY_BINS = 32


@dataclass(frozen=True, eq=False)
class MasteryBelief:
    """The four tensors share one shape, such as (students,) or (students, priors).

    Attributes:
        tau: The longest time that scores, which broadcasts against them. With None, Z is accuracy alone.
        measure: What a mastery cut, `ability` and `standard_error` refer to.
    """

    alpha: Tensor
    beta: Tensor
    n: Tensor
    gamma: Tensor
    tau: Tensor | None
    measure: Measure = "z"
    # Many rules ask one belief the same question.
    _chances: dict[float, Tensor] = field(default_factory=dict, init=False, repr=False)
    _divergences: dict["MasteryBelief", Tensor] = field(default_factory=dict, init=False, repr=False)

    def update(self, correct: Tensor, seconds: Tensor, weight: Tensor | float = 1.0) -> Self:
        """A time past `tau` is a time-out, and NaN is unknown. A `weight` of 0 ignores the response."""
        right = correct * weight
        changed = replace(self, alpha=self.alpha + right, beta=self.beta + (weight - right))
        if self.tau is None:
            return changed
        waited = seconds.minimum(self.tau).nan_to_num(0.0)
        return replace(changed, n=self.n + (seconds < self.tau) * weight, gamma=self.gamma + waited * weight)

    @cached_property
    def accuracy(self) -> Tensor:
        return self.alpha / (self.alpha + self.beta)

    @cached_property
    def mean(self) -> Tensor:
        """Of the next Z, which is also the estimate of the level."""
        return self.accuracy if self.tau is None else self.accuracy * (1 - self._area(self.tau, self.n) / self.tau)

    @cached_property
    def variance(self) -> Tensor:
        """Of the next Z. It does not shrink to zero: see `standard_error`."""
        share = 1.0 if self.tau is None else 1 - 2 * self._volume(self.tau) / self.tau.square()
        return self.accuracy * share - self.mean.square()

    @property
    def ability(self) -> Tensor:
        return self.mean if self.measure == "z" else self.accuracy

    @cached_property
    def standard_error(self) -> Tensor:
        mean_square = self.accuracy * (self.alpha + 1) / (self.alpha + self.beta + 1)
        if self.measure == "z" and self.tau is not None:
            lost_squared = (self._volume(2 * self.tau) - 2 * self._volume(self.tau)) / self.tau.square()
            mean_square = mean_square * (2 * self.mean / self.accuracy - 1 + lost_squared)
        return (mean_square - self.ability.square()).clamp(min=0).sqrt()

    @cached_property
    def mass_at_zero(self) -> Tensor:
        return 1 - self.accuracy * (1.0 if self.tau is None else -(-self.n * self._reach(self.tau)).expm1())

    def divergence(self, later: "MasteryBelief") -> Tensor:
        """The Kullback-Leibler divergence between the two distributions of the next Z."""
        at_zero = self.mass_at_zero * (self.mass_at_zero / later.mass_at_zero).log()
        # Rounding alone can take the sum below zero.
        return (at_zero + self.printed_divergence(later)).clamp(min=0)

    def printed_divergence(self, later: "MasteryBelief") -> Tensor:
        """The paper's equation 2, which leaves out the mass at zero, and so can be negative."""
        if later not in self._divergences:
            self._divergences[later] = self._integrate_divergence(later)
        return self._divergences[later]

    def chance_above(self, cut: float) -> Tensor:
        """That the student's true accuracy, or true level, is at least `cut`."""
        if cut not in self._chances:
            self._chances[cut] = self._integrate_chance(cut)
        return self._chances[cut]

    def _integrate_divergence(self, later: "MasteryBelief") -> Tensor:
        log_ratio = (self.accuracy / later.accuracy).log()
        if self.tau is None:
            return self.accuracy * log_ratio
        log_ratio = log_ratio + (self.n * later.gamma / (later.n * self.gamma)).log()
        reach, ratio = self._reach(self.tau).minimum(_FAR_TAIL / self.n), self.gamma / later.gamma
        total = torch.zeros_like(log_ratio)
        for node, weight in zip((_NODES + 0.5).tolist(), _WEIGHTS.tolist(), strict=True):
            u = node * reach
            shape = (later.n + 1) * (ratio * u.expm1()).log1p() - (self.n + 1) * u
            total.addcmul_((-self.n * u).exp(), log_ratio + shape, value=weight)
        return self.accuracy * self.n * reach * total

    def _integrate_chance(self, cut: float) -> Tensor:
        if self.measure == "accuracy" or self.tau is None:
            return self._accuracy_above(np.array([cut]))[..., 0]
        # Bins of accuracy, finest at both ends. In each, the level reaches the cut if speed is high enough.
        marks = cut + (1 - cut) * (1 - np.cos(np.linspace(0, np.pi, 2 * _ACCURACY_BINS + 1))) / 2
        masses = -self._accuracy_above(marks[::2]).diff()
        speeds = torch.from_numpy(_speed_needed(cut / marks[1::2])).to(masses)
        return (masses * torch.special.gammaincc(self.n[..., None], (self.gamma / self.tau)[..., None] * speeds)).sum(
            -1
        )

    def _accuracy_above(self, marks: np.ndarray) -> Tensor:
        # torch has no incomplete beta function. Students share few distinct counts, so SciPy's is called on those.
        code, pairs = pd.factorize(torch.complex(self.alpha, self.beta).flatten().cpu().numpy())
        table = special.betainc(pairs.imag[:, None], pairs.real[:, None], 1 - marks)
        return torch.from_numpy(table[code]).to(self.alpha).view(*self.alpha.shape, len(marks))

    def _reach(self, time: Tensor) -> Tensor:
        return (time / self.gamma).log1p()

    def _area(self, time: Tensor, power: Tensor) -> Tensor:
        """The integral of ``(gamma / (gamma + t))^power`` up to `time`."""
        reach = self._reach(time)
        exponent = (1 - power) * reach
        return self.gamma * reach * (exponent.expm1() / exponent).nan_to_num_(1.0)

    def _volume(self, time: Tensor) -> Tensor:
        """The integral of ``(time - t) S(t)`` up to `time`."""
        return (time + self.gamma) * self._area(time, self.n) - self.gamma * self._area(time, self.n - 1)


def true_level(accuracy: np.ndarray | float, speed: np.ndarray | float, tau: float) -> np.ndarray:
    """The mean Z of a student whose accuracy and speed are known."""
    return accuracy * (1 - special.exprel(-np.multiply(speed, tau)))


def _speed_needed(share: np.ndarray) -> np.ndarray:
    """The x = speed x tau at which a right answer scores `share` on average: ``1 - (1 - exp(-x)) / x = share``."""
    inverse = 1 / (1 - share)
    return inverse + special.lambertw(-inverse * np.exp(-inverse)).real
