"""UATS's Algorithm 1: run tests on training students, and improve the structure weights after each stage.

BOBCAT is trained by the same search, with its own network.
"""

from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor

from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.base.hashing import mix, salt, uniform
from uats_pipeline.models.algebra.products import ResponseProducts
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.scoring.full_record import full_record_abilities
from uats_pipeline.selection.bobcat import BobcatSelector
from uats_pipeline.selection.network import scores_of_slots
from uats_pipeline.selection.uats import UatsSelector
from uats_pipeline.simulation.batches import ReplayBatch
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.training.goals import Node
from uats_pipeline.training.learner import LearnedSelector, Learner
from uats_pipeline.training.settings import (
    BilevelSettings,
    BobcatSettings,
    UatsSettings,
    selector_options,
)

_MOST_RESIDUAL_STUDENTS = 20_000


class RelaxedSelector(LearnedSelector, Protocol):
    def structure_weights(self, sittings: Sittings) -> tuple[Tensor, Tensor]:
        """Candidates' slots (S, K), and their differentiable weights before the softmax, with any zero edge last."""


class BilevelSearch(Learner):
    selector: RelaxedSelector
    settings: BilevelSettings

    def train_epoch(self, responses: ResponseMatrix, test_length: int, epoch: int) -> float:
        batches = self.epoch_batches(responses, test_length, epoch)
        queries = max(sum(float(self.goal.weights(batch.query).sum()) for batch in batches), 1)
        total = torch.zeros((), device=self.model.device)
        for batch in batches:
            total += self._train_batch(batch, test_length, epoch, scale=len(batches) / queries)
        return float(total) / queries

    def _train_batch(self, batch: ReplayBatch, test_length: int, epoch: int, scale: float) -> Tensor:
        keys = mix(batch.pool.student_keys, salt(f"picks in epoch {epoch}", self.seed))
        sampler = _Sampler(self.selector, uniform(mix(keys, torch.arange(test_length, device=keys.device)[:, None])))
        # Planning whole forms would double the cost, so only validation obeys a blueprint that needs it.
        planner = self.constraints.planner
        limits = Constraints(planner if planner and not planner.plans_ahead else None)
        test = AdaptiveTest(self.model, sampler, FixedLength(test_length), self.nodes, limits)
        losses = []
        for before, _ in pairwise(test.run(batch.pool, batch.answer)):
            nodes = [
                Node(batch.pool.items_at(slots), batch.answer(slots), each) for slots, each in sampler.take_stage()
            ]
            loss = self.goal.stage_loss(before, nodes, batch.query, self.settings)
            if self.question_cost:
                asked = sum(node.weights.sum(1) for node in nodes)
                loss = loss + self.question_cost * self.goal.unit * (asked * self.goal.weights(batch.query)).sum()
            self.optimizer.zero_grad()
            (loss * scale).backward()
            self.optimizer.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean()


class _UatsSearch(BilevelSearch):
    selector: UatsSelector

    def train_epoch(self, responses: ResponseMatrix, test_length: int, epoch: int) -> float:
        """The first epoch also finds what the items' residuals share, so epoch 0 stays the strong start alone."""
        if epoch == 1 and (balance := self.selector.network.balance) is not None:
            sample = responses.sample(_MOST_RESIDUAL_STUDENTS, salt("residuals", self.seed))
            device = self.model.device
            products = ResponseProducts(sample, device, dense_above=1.0)
            abilities = torch.tensor(full_record_abilities(self.model, sample)[0][sample.student]).to(products.outcomes)
            logit, _ = self.model.linearize(
                abilities[:, None], torch.tensor(sample.item, device=device).long()[:, None]
            )
            balance.fit(products, torch.from_numpy(sample.credit).to(abilities), logit[:, 0].sigmoid().to(abilities))
        return super().train_epoch(responses, test_length, epoch)


def uats_search(context: SelectorContext, settings: UatsSettings, nodes: int = 1) -> BilevelSearch:
    options = selector_options(settings)
    search = _UatsSearch(context, UatsSelector(context, **options), settings)
    search.nodes, search.question_cost = nodes, options.get("question_cost", 0.0)
    search.stops = "stops" in options
    return search


def bobcat_search(context: SelectorContext, settings: BobcatSettings) -> BilevelSearch:
    return BilevelSearch(context, BobcatSelector(context), settings)


class _Sampler:
    """A selector that draws each node's pick from softmax(alpha), and keeps a stage's draws for the outer update.

    `luck` (places, S) is uniform between 0 and 1.
    """

    def __init__(self, selector: RelaxedSelector, luck: Tensor) -> None:
        self._selector, self._luck = selector, luck[..., None]
        self._draws: list[tuple[Tensor, Tensor]] = []

    def scores(self, sittings: Sittings) -> Tensor:
        slots, alpha = self._selector.structure_weights(sittings)
        soft = alpha.softmax(1)
        fixed = soft.detach()
        below = fixed.cumsum(1)
        pick = torch.searchsorted(below, self._luck[sittings.place] * below[:, -1:])
        hard = torch.zeros_like(fixed).scatter_(1, pick, 1.0)
        weights = (hard + (soft - fixed))[:, : slots.shape[1]]
        goes_on = sittings.testlet.is_asked[:, -1:] if sittings.testlet else sittings.active[:, None]
        self._draws.append((slots, weights * goes_on))
        return scores_of_slots(slots, hard, sittings.eligible.shape[1])

    def take_stage(self) -> list[tuple[Tensor, Tensor]]:
        """Every node's candidates, with weights that are 1 at the picks, 0 elsewhere, and soft in their gradient."""
        draws, self._draws = self._draws, []
        return draws
