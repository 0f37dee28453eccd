"""NCAT's training: deep Q-learning from a replay memory of whole tests."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, pad, smooth_l1_loss

from uats_pipeline.administration.aim import Aim
from uats_pipeline.administration.interfaces import Selector, SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.base.hashing import mix, salt, uniform
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.selection.ncat import NcatSelector
from uats_pipeline.selection.network import NEVER
from uats_pipeline.simulation.batches import ReplayBatch
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.training.learner import Learner
from uats_pipeline.training.settings import NcatSettings

_REMEMBERED_TESTS = 20_000
# The target's maximum runs over at most this many of a student's slots, which bounds the memory.
_REMEMBERED_SLOTS = 512
_UPDATES_PER_EPOCH = 40
_TRANSITIONS_PER_UPDATE = 256
_LEAST_EXPLORATION, _EXPLORATION_DECAY = 0.1, 0.93
# One answer moves the loss by about a fiftieth.
_REWARD_SCALE = 50.0


class _Tests(NamedTuple):
    """One row per test. `pool` is padded with -1. `asked_at` is the step that asked each slot, or else the length."""

    items: Tensor
    answers: Tensor
    rewards: Tensor
    pool: Tensor
    asked_at: Tensor


class QLearning(Learner):
    """The reward is minus the query loss, less its value a step earlier.

    That difference leaves the best policy as it is (Ng, Harada and Russell, 1999), and takes out how predictable
    the student happens to be, which would drown the effect of the pick.
    """

    settings: NcatSettings

    def __init__(self, context: SelectorContext, settings: NcatSettings) -> None:
        super().__init__(context, NcatSelector(context), settings)
        self._tests: _Tests | None = None
        # Its reward is on held-back answers whatever the goal, which only chooses the epoch.
        self.aim = Aim()

    def memory(self) -> dict[str, Tensor]:
        return self._tests._asdict() if self._tests else {}

    def remember(self, memory: dict[str, Tensor]) -> None:
        self._tests = _Tests(**memory) if memory else None

    def train_epoch(self, responses: ResponseMatrix, test_length: int, epoch: int) -> float:
        share = max(_EXPLORATION_DECAY ** (epoch - 1), _LEAST_EXPLORATION)
        explorer = _Explorer(self.selector, share, salt(f"picks in epoch {epoch}", self.seed))
        test, width = AdaptiveTest(self.model, explorer, FixedLength(test_length)), int(responses.counts.max())
        batches = self.epoch_batches(responses, test_length, epoch)
        if not batches:
            return float("nan")
        played, losses = zip(*(_play(test, batch, min(width, _REMEMBERED_SLOTS)) for batch in batches), strict=True)
        kept = zip(*([self._tests] if self._tests else []), *played, strict=True)
        self._tests = _Tests(*(torch.cat(parts)[-_REMEMBERED_TESTS:] for parts in kept))
        self._learn(self._tests, np.random.default_rng([self.seed, epoch, 1]))
        return float(torch.stack(losses).sum()) / sum(len(batch.query_responses) for batch in batches)

    def _learn(self, tests: _Tests, rng: np.random.Generator) -> None:
        target, (count, length) = deepcopy(self.network), tests.items.shape
        # One step for a whole update keeps the lists no longer than they need be.
        for step in np.resize(rng.permutation(length), _UPDATES_PER_EPOCH).tolist():
            rows = torch.from_numpy(rng.integers(count, size=_TRANSITIONS_PER_UPDATE)).to(tests.items.device)
            items, answers, rewards, pool, asked_at = (part[rows] for part in tests)
            wanted = rewards[:, step]
            if step + 1 < length:
                with torch.no_grad():
                    values = _values(target, items, answers, step + 1, pool.long().clamp(min=0))
                    is_open = (pool >= 0) & (asked_at > step)
                    wanted = wanted + self.settings.discount * values.masked_fill(~is_open, NEVER).amax(
                        1
                    ) * is_open.any(1)
            self.optimizer.zero_grad()
            smooth_l1_loss(_values(self.network, items, answers, step, items[:, step, None])[:, 0], wanted).backward()
            self.optimizer.step()


def _values(network: torch.nn.Module, items: Tensor, answers: Tensor, asked: int, candidates: Tensor) -> Tensor:
    return network(items[:, :asked], answers[:, :asked], items[:, :asked] >= 0, candidates)


@torch.no_grad()
def _play(test: AdaptiveTest, batch: ReplayBatch, width: int) -> tuple[_Tests, Tensor]:
    """The tests, and their summed query loss, averaged over lengths."""
    query, losses, asked_at = batch.query, [], torch.full_like(batch.pool.items, -1, dtype=torch.int16)
    for last in test.run(batch.pool, batch.answer):
        chance = test.model.predict(last.belief, query.items).clamp(1e-6, 1 - 1e-6)
        losses.append(binary_cross_entropy(chance, query.credit, query.present.float(), reduction="none").sum(1))
        asked_at += last.eligible
    loss = torch.stack(losses, dim=1)
    rewards = -_REWARD_SCALE * loss.diff(dim=1) / query.present.sum(1, keepdim=True)
    pool = torch.where(batch.pool.available, batch.pool.items, -1).int()
    pool, asked_at = (pad(part, (0, width - part.shape[1]), value=-1) for part in (pool, asked_at))
    return _Tests(last.asked_items, last.answers, rewards, pool, asked_at), loss[:, 1:].mean(1).sum()


class _Explorer:
    """Picks at random for a `share` of the questions."""

    def __init__(self, selector: Selector, share: float, salt: int) -> None:
        self._selector, self._share, self._salt = selector, share, salt

    def scores(self, sittings: Sittings) -> Tensor:
        keys = mix(mix(sittings.pool.student_keys, self._salt), sittings.place)[:, None]
        at_random = uniform(mix(keys, sittings.pool.items))
        return torch.where(uniform(keys) < self._share, at_random, self._selector.scores(sittings))
