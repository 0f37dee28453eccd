"""UATS's Algorithm 1: run tests on training students, and improve the structure weights after each step."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.evaluation.batches import ReplayBatch, replay_batches
from uats_pipeline.evaluation.folds import query_flags
from uats_pipeline.hashing import mix, salt, uniform
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.selection.uats import UatsSelector
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.training.objective import query_loss
from uats_pipeline.training.settings import UatsSettings

_BATCHES_PER_EPOCH = 4
_BATCH_STUDENTS = (64, 8192)


class BilevelSearch:
    def __init__(self, context: SelectorContext, settings: UatsSettings) -> None:
        self.model, self._seed, self._settings = context.model, context.seed, settings
        self.selector = UatsSelector(context, start=settings.start, shortlist=settings.shortlist)
        self.network = self.selector.network
        self.max_epochs, self.patience = settings.max_epochs, settings.patience
        self._optimizer = torch.optim.Adam(self.network.parameters(), lr=settings.learning_rate, fused=True)

    def train_epoch(self, responses: ResponseMatrix, test_length: int, epoch: int) -> float:
        """One pass over the students with a fresh support and query split. Returns the mean query loss."""
        seed, device = self._seed, self.model.device
        is_query = query_flags(responses, seed, purpose=f"epoch {epoch}")
        size = int(np.clip(-(-responses.shape[0] // _BATCHES_PER_EPOCH), *_BATCH_STUDENTS))
        batches = replay_batches(responses, is_query, test_length, device, max_students=size)
        queries = max(sum(len(batch.query_responses) for batch in batches), 1)

        total = torch.zeros((), device=device)
        for index in np.random.default_rng([seed, epoch]).permutation(len(batches)):
            total += self._train_batch(batches[index], test_length, epoch, scale=len(batches) / queries)
        return float(total) / (queries * test_length)

    def _train_batch(self, batch: ReplayBatch, test_length: int, epoch: int, scale: float) -> Tensor:
        model = self.model
        sampler = _Sampler(self.selector, salt(f"picks in epoch {epoch}", self._seed))
        test = AdaptiveTest(model, sampler, FixedLength(test_length))
        losses = []
        for before, _ in pairwise(test.run(batch.pool, batch.answer)):
            slots = sampler.slots
            loss = query_loss(
                model,
                before,
                batch.pool.items_at(slots),
                batch.answer(slots),
                sampler.weights,
                batch.query,
                self._settings,
            )
            self._optimizer.zero_grad()
            (loss * scale).backward()
            self._optimizer.step()
            losses.append(loss.detach())
        return torch.stack(losses).sum()


class _Sampler:
    """A selector that draws its pick from softmax(alpha), and keeps the last draw for the outer update.

    `weights` is 1 at the pick and 0 elsewhere, but has the softmax's gradient.
    """

    slots: Tensor
    weights: Tensor

    def __init__(self, selector: UatsSelector, salt: int) -> None:
        self._selector, self._salt = selector, salt

    @torch.enable_grad()
    def scores(self, sittings: Sittings) -> Tensor:
        self.slots, alpha = self._selector.structure_weights(sittings)
        keys = mix(mix(sittings.pool.student_keys, self._salt), sittings.questions)
        gumbel = -(-uniform(mix(keys[:, None], self.slots)).log()).log()
        pick = (alpha.detach() + gumbel).argmax(1, keepdim=True)
        soft = alpha.softmax(1)
        self.weights = torch.zeros_like(soft).scatter_(1, pick, 1.0) + (soft - soft.detach())
        return soft.new_zeros(sittings.eligible.shape).scatter_(1, self.slots.gather(1, pick), 1.0)
