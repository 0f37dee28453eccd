"""What the test loop, the selectors and the trainer may ask of a response model.

Shapes: S students, K items per student, D ability dimensions. Wherever a method takes `items`, they are
indices into the bank, shaped (S, K), or (1, K) when all students share them. An answer is given as
its credit: the mark as a share of the item's maximum, which is 0 or 1 for an item that is right or wrong.
"""

import math
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.models.marks.scheme import MarkCurves
from uats_pipeline.models.matrix import ResponseMatrix


class Estimate(Protocol):
    """What is known of one number for each student, which is all that a stopping rule needs. Each result is (S,)."""

    @property
    def ability(self) -> Tensor: ...

    @property
    def standard_error(self) -> Tensor: ...

    def divergence(self, later: Any) -> Tensor:
        """The Kullback-Leibler divergence from this estimate to a later one of its kind."""

    def chance_above(self, cut: float) -> Tensor: ...


class Posterior(Estimate, Protocol):
    """What is known of each student's ability in every dimension. As an `Estimate`, it is of the overall one."""

    @property
    def mean(self) -> Tensor:
        """(S, D)."""

    @property
    def covariance(self) -> Tensor:
        """(S, D, D)."""


ModelPosterior = TypeVar("ModelPosterior", bound=Posterior)


class ResponseModel(Protocol[ModelPosterior]):
    """Calibrated items on one device. The population of abilities is standard normal."""

    @property
    def device(self) -> torch.device: ...

    @property
    def has_partial_credit(self) -> bool:
        """Whether any item has more than two categories of mark."""

    def prior(self, students: int) -> ModelPosterior:
        """The belief before any answer."""

    def update(self, belief: ModelPosterior, items: Tensor, credit: Tensor, weights: Tensor) -> ModelPosterior:
        """The belief after answers with this `credit`, all (S, K). Differentiable in `weights`; 0 ignores one."""

    def predict(self, belief: ModelPosterior, items: Tensor) -> Tensor:
        """The expected credit, or chance of a right answer, averaged over the belief, (S, K)."""

    def mark_chances(self, belief: ModelPosterior, items: Tensor) -> Tensor:
        """The chance of each category, averaged over the belief, (S, K, C). It is 0 for those that an item lacks."""

    def mark_curves(self, ability: Tensor, items: Tensor) -> MarkCurves:
        """Each category at `ability` (S, D)."""

    def category(self, items: Tensor, credit: Tensor) -> Tensor:
        """The number of each answer's category, from 0."""

    def linearize(self, ability: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """The logit of the expected credit at `ability` (S, D), and its gradient: (S, K) and (S or 1, K, D)."""

    def anticipate(self, belief: ModelPosterior, items: Tensor) -> tuple[Tensor, Tensor]:
        """`w` (S, K) and `a` (S or 1, K, D): an answer is expected to take ``w S a a' S`` off the covariance S."""


def trials(model: ResponseModel, ability: Tensor, items: Tensor) -> Tensor | float:
    """How many right-or-wrong answers, with the logit that `linearize` gives, each item's mark is worth."""
    return model.mark_curves(ability, items).trials if model.has_partial_credit else 1.0


def simulated_credit(model: ResponseModel, ability: Tensor, items: Tensor, luck: Tensor) -> Tensor:
    """Answers by the model. `luck` (S, K) is uniform between 0 and 1."""
    if model.has_partial_credit:
        return model.mark_curves(ability, items).draw(luck)
    return (luck < model.linearize(ability, items)[0].sigmoid()).float()


@dataclass(frozen=True)
class Convergence:
    """How a calibration went, with one entry per iteration. What a change measures depends on the model."""

    tolerance: float
    log_likelihoods: list[float] = field(default_factory=list)
    changes: list[float] = field(default_factory=list)

    @property
    def iterations(self) -> int:
        return len(self.changes)

    @property
    def converged(self) -> bool:
        return bool(self.changes) and self.changes[-1] < self.tolerance

    @property
    def advice(self) -> str:
        """For a fit that did not converge."""
        return "Raise max_iterations." if math.isfinite(self.changes[-1]) else "It ran away: use fewer dimensions."

    def add(self, log_likelihood: float, change: float) -> None:
        self.log_likelihoods.append(log_likelihood)
        self.changes.append(change)

    def is_over(self, max_iterations: int, at_least: int = 1) -> bool:
        return self.iterations >= max_iterations or (self.converged and self.iterations >= at_least)


@dataclass(frozen=True)
class Fit:
    """A calibration's result.

    Attributes:
        weights: CPU tensors from which `ModelFamily.build` makes the response model.
        parameters: One row per item, for people to read.
        item_prior: The estimated distribution of item parameters, by name.
        covariance: As in `Bank`.
    """

    weights: dict[str, Tensor]
    parameters: pd.DataFrame
    item_prior: dict[str, float]
    convergence: Convergence
    covariance: Tensor | None = None


@dataclass(frozen=True)
class FitOptions:
    """A `tolerance` of None is the model's own. `structure` has a value for each key of the family's."""

    structure: dict[str, Any]
    estimate_prior: bool
    tolerance: float | None
    max_iterations: int
    device: torch.device


class ModelFamily(Protocol):
    """An entry of the model registry."""

    @property
    def structure(self) -> dict[str, Any]:
        """The model's own options, with their defaults."""

    @property
    def item_weights(self) -> tuple[str, ...]:
        """The names of the weights that have a row for each item."""

    def fit(self, responses: ResponseMatrix, options: FitOptions) -> Fit: ...

    def build(self, weights: dict[str, Tensor]) -> ResponseModel:
        """The response model, on the device and in the precision of `weights`."""

    def edited(self, weights: dict[str, Tensor], before: pd.DataFrame, after: pd.DataFrame) -> dict[str, Tensor]:
        """The weights that follow a user's changes to the table of parameters."""

    def rescaled(self, weights: dict[str, Tensor], scale: float, shift: Tensor) -> dict[str, Tensor]:
        """The weights under which an ability does what ``scale * overall ability + shift`` does under these."""
