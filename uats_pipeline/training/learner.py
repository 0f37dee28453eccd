"""What every learned selector's training has in common."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.interfaces import Selector, SelectorContext, StoppingRule
from uats_pipeline.base.hashing import salt
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.simulation.batches import ReplayBatch, replay_batches
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.stopping.learned import LearnedStop
from uats_pipeline.training.goals import goal_of, split_for
from uats_pipeline.training.settings import TrainingSettings

_BATCHES_PER_EPOCH = 4
_BATCH_STUDENTS = (64, 8192)


class LearnedSelector(Selector, Protocol):
    @property
    def network(self) -> nn.Module:
        """All that is learned."""


class Learner(ABC):
    """A selector with a way to improve it. Its tests have `nodes` questions a stage, each at `question_cost`."""

    nodes = 1
    question_cost = 0.0
    stops = False
    constraints = Constraints()

    def __init__(self, context: SelectorContext, selector: LearnedSelector, settings: TrainingSettings) -> None:
        self.model, self.seed, self.selector, self.settings = context.model, context.seed, selector, settings
        self.network, self.goal, self.aim = selector.network, goal_of(context), context.aim
        self.optimizer = torch.optim.Adam(self.network.parameters(), lr=settings.learning_rate, fused=True)

    @abstractmethod
    def train_epoch(self, responses: ResponseMatrix, test_length: int, epoch: int) -> float:
        """One pass over the students with a fresh support and query split. Returns the mean loss."""

    def stopping(self, length: int) -> StoppingRule:
        """One that `stops` ends the test by its zero edge."""
        return LearnedStop(length, selector=self.selector) if self.stops else FixedLength(length)

    def memory(self) -> dict[str, Tensor]:
        """What the next epoch needs, apart from the network and the optimizer."""
        return {}

    def remember(self, memory: dict[str, Tensor]) -> None:  # noqa: B027 (most learners have nothing to remember)
        """The reverse of `memory`."""

    def epoch_batches(self, responses: ResponseMatrix, test_length: int, epoch: int) -> list[ReplayBatch]:
        responses = responses.sample(self.settings.epoch_students, salt(f"students of epoch {epoch}", self.seed))
        responses, is_query = split_for(self.aim, responses, self.seed, f"epoch {epoch}")
        size = int(np.clip(-(-responses.shape[0] // _BATCHES_PER_EPOCH), *_BATCH_STUDENTS))
        batches = replay_batches(responses, is_query, test_length, self.model.device, max_students=size)
        return [batches[index] for index in np.random.default_rng([self.seed, epoch]).permutation(len(batches))]
