"""The three goals of a test, as the losses that training and validation need."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uats_pipeline.administration.aim import Aim
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.evaluation.metrics import log_losses, on_binary_items, placements
from uats_pipeline.evaluation.scores import ScoredTests, Targets, score_split
from uats_pipeline.models.algebra.small_matrices import along
from uats_pipeline.models.interface import Posterior
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.scoring.full_form import FullForm, PassMark
from uats_pipeline.selection.loss_reduction import VARIANCE_PER_LOG_LOSS
from uats_pipeline.simulation.batches import Query
from uats_pipeline.simulation.replay import Outcomes, Replay
from uats_pipeline.training.objective import query_loss
from uats_pipeline.training.settings import BilevelSettings

# A test of quick items is over sooner, so tests are compared over this share of an ordinary one's time.
_SHARE_OF_TIME = 0.6
# About how far a full form's own error blurs the ability at which students pass it.
_FORM_VARIANCE = 0.25**2


class Node(NamedTuple):
    """One node's candidates and their answers, with weights that are 1 at the pick and soft in their gradient."""

    items: Tensor
    answers: Tensor
    weights: Tensor


class Losses(NamedTuple):
    """For each unit that is judged: its student's row, its weight, and its loss and cost so far by length from 0."""

    student: np.ndarray
    weight: np.ndarray
    loss: np.ndarray
    cost: np.ndarray
    auc: float = np.nan


class Goal(ABC):
    """Attributes:
    unit: Its loss for one unit of log loss, in which the cost of a question is given.
    skipped: The share of the lengths, from the shortest, that validation leaves out.
    margin: By how many standard errors a trained epoch must beat the untrained selector.
    """

    unit = 1.0
    skipped = 0.0
    margin = 1.0

    def __init__(self, context: SelectorContext) -> None:
        self._context, self._model = context, context.model
        self.costs = context.aim.costs(context.bank.parameters["item_id"])

    @abstractmethod
    def weights(self, query: Query) -> Tensor:
        """How much each student counts in training, (S,)."""

    @abstractmethod
    def stage_loss(self, before: Sittings, nodes: list[Node], query: Query, settings: BilevelSettings) -> Tensor:
        """The outer loss after one stage, summed over the weighted students."""

    @abstractmethod
    def losses(self, replays: list[Replay], test: AdaptiveTest) -> Losses: ...

    def cost_of(self, items: Tensor) -> Tensor | float:
        return 1.0 if self.costs is None else torch.as_tensor(self.costs, device=items.device)[items]

    def length_weights(self, cost: np.ndarray, length: int) -> np.ndarray:
        """Lengths count alike or, where time is the cost, by how long the mean student stays at each."""
        if self.costs is None:
            is_counted = np.arange(len(cost)) > self.skipped * (len(cost) - 1)
            return is_counted / is_counted.sum()
        horizon = _SHARE_OF_TIME * length
        return np.diff(np.minimum(cost, horizon), append=horizon) / horizon


class Answers(Goal):
    """The paper's: the log loss of predicting held-back answers. It keeps the best epoch, as the paper does."""

    margin = 0.0

    def weights(self, query: Query) -> Tensor:
        return query.present.sum(1)

    def stage_loss(self, before: Sittings, nodes: list[Node], query: Query, settings: BilevelSettings) -> Tensor:
        items, answers, weights = (torch.cat(parts, dim=1) for parts in zip(*nodes, strict=True))
        return query_loss(self._model, before, items, answers, weights, query, settings)

    def losses(self, replays: list[Replay], test: AdaptiveTest) -> Losses:
        found = [
            (chances, *known, cost) for chances, known, cost in (each.predict(test, self.costs) for each in replays)
        ]
        chances, credit, is_binary, cost = (np.concatenate(arrays, axis=-1) for arrays in zip(*found, strict=True))
        student = np.concatenate([replay.query_students for replay in replays])
        auc = on_binary_items(placements, chances[-1], Outcomes(credit, is_binary))
        return Losses(student, np.ones(len(student)), log_losses(chances, credit).T, cost.T, auc)


class Score(Goal):
    """The squared error of the score, as a share of its variance. Nobody reports a score from the first few answers."""

    unit = VARIANCE_PER_LOG_LOSS
    skipped = 0.5

    @cached_property
    def _targets(self) -> Targets:
        return Targets(self._context.bank, self._model.device)

    @cached_property
    def _form(self) -> FullForm:
        return FullForm(self._context.bank, self._model)

    def weights(self, query: Query) -> Tensor:
        return self._targets(query)[1]

    def stage_loss(self, before: Sittings, nodes: list[Node], query: Query, settings: BilevelSettings) -> Tensor:
        """Every candidate's answer is in the log, so what each would have gained is known, and none need be sampled."""
        belief, (target, weight, total), objective = before.belief, self._targets(query), torch.zeros(())
        for number, (items, answers, weights) in enumerate(nodes, 1):
            with torch.no_grad():
                now = self._loss(belief.ability[:, None], belief.standard_error[:, None].square(), target, total)
                change = self._loss(*self._after_each(belief, items, answers), target, total) - now
                reached = (weight * (now[:, 0] + (weights * change).sum(1))).sum()
                if number < len(nodes):
                    picked, slot = weights.max(1, keepdim=True)
                    belief = self._model.update(belief, items.gather(1, slot), answers.gather(1, slot), picked.round())
            objective = objective + (weight[:, None] * weights * change / self.cost_of(items)).sum()
        return objective - objective.detach() + reached

    def losses(self, replays: list[Replay], test: AdaptiveTest) -> Losses:
        tests = ScoredTests.of(replays, test, self._targets)
        cost = tests.running_total(1.0 if self.costs is None else self.costs[tests.trace.items])
        return Losses(tests.rows, tests.weight, self._by_length(tests), cost)

    def _by_length(self, tests: ScoredTests) -> np.ndarray:
        errors = tests.squared_errors(tests)
        return errors / max(np.average(errors[:, 0], weights=tests.weight), 1e-12)

    def _loss(self, ability: Tensor, variance: Tensor, target: Tensor, total: Tensor) -> Tensor:
        """For each student's estimates (S, K)."""
        form, population = self._form, self._form.weights(ability.new_zeros(1), ability.new_ones(1))[0]
        mean = population @ form.curve
        spread = (population @ (form.curve - mean).square()).clamp(min=1e-6)
        return (form.total_at(ability) - mean - form.max_marks * target[:, None]).square() / spread

    def _after_each(self, belief: Posterior, items: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
        """The overall ability and its variance after each candidate's answer alone, by regression on that answer."""
        model = self._model
        (weight, direction), expected = model.anticipate(belief, items), model.predict(belief, items)
        reach = along(direction, belief.covariance[:, 0]) * weight.sqrt()
        variance = expected * (1 - expected)
        if model.has_partial_credit:
            shares = model.mark_curves(belief.mean, items).shares.permute(1, 2, 0)
            variance = (model.mark_chances(belief, items) * (shares - expected[..., None]).square()).sum(2)
        moved = belief.ability[:, None] + reach * (answers - expected) * variance.clamp(min=1e-6).rsqrt()
        return moved, belief.standard_error[:, None].square() - reach.square()


class Decision(Score):
    """The squared error of the chance of passing the full form (Brier's score).

    A few hundred passes and fails are too few to choose a test by, so validation adds the score's own loss.
    """

    skipped = 0.0

    @cached_property
    def _pass_mark(self) -> PassMark:
        return PassMark.of(self._context.aim.pass_mark or 0, self._context.bank, self._model)

    def _by_length(self, tests: ScoredTests) -> np.ndarray:
        passes = self._pass_mark.is_reached_by(tests.total)
        return super()._by_length(tests) + (tests.pass_chances([self._pass_mark])[0] - passes[:, None]) ** 2

    def _loss(self, ability: Tensor, variance: Tensor, target: Tensor, total: Tensor) -> Tensor:
        chance = torch.special.ndtr(
            (ability - self._pass_mark.ability) * (variance.clamp(min=0) + _FORM_VARIANCE).rsqrt()
        )
        # Over its largest variance, which puts it in the score's units.
        return 4 * (chance - self._pass_mark.is_reached_by(total)[:, None].to(chance)).square()


def goal_of(context: SelectorContext) -> Goal:
    """Only a complete form shows who passed it. In any other log, the score stands in for the decision."""
    aim = context.aim
    if aim.goal == "answers":
        return Answers(context)
    return Decision(context) if aim.goal == "decision" and aim.pass_mark and aim.is_complete else Score(context)


def split_for(aim: Aim, responses: ResponseMatrix, seed: int, purpose: str) -> tuple[ResponseMatrix, np.ndarray | None]:
    """The first two arguments of a `Replay` for this goal."""
    return score_split(responses, aim.is_complete and aim.goal != "answers", seed, purpose)
