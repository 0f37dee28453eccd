"""Simulated students of known ability, who answer by the model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Pool
from uats_pipeline.base.devices import LEAST_CELLS_PER_STUDENT, cells_per_batch
from uats_pipeline.base.hashing import mix, uniform
from uats_pipeline.models.interface import ResponseModel, simulated_credit
from uats_pipeline.simulation.traces import Trace

# Students who share their items need no copy each of the items' parameters, so on the CPU more of them fit a batch.
_SHARED_CELLS = 2**20


@dataclass(frozen=True)
class VirtualStudents:
    """`truth` (S, D) is their ability under `model`. Each gives the same answer to an item whoever asks it."""

    model: ResponseModel
    pool: Pool
    truth: Tensor

    def answer(self, slots: Tensor) -> Tensor:
        items = self.pool.items_at(slots)
        return simulated_credit(self.model, self.truth, items, uniform(mix(self.pool.student_keys[:, None], items)))

    @torch.inference_mode()
    def take(self, test: AdaptiveTest) -> Trace:
        return Trace.follow(test.run(self.pool, self.answer))


def standard_abilities(model: ResponseModel, count: int, key: int) -> Tensor:
    """Draws from the model's population, (count, D)."""
    draws = np.random.default_rng(key % 2**63).standard_normal((count, model.prior(1).mean.shape[1]), np.float32)
    return torch.from_numpy(draws).to(model.device)


def on_items(model: ResponseModel, items: Tensor, truth: Tensor, key: int) -> Iterator[VirtualStudents]:
    """Batches of students who may each be asked any of `items`."""
    keys = mix(torch.arange(len(truth), device=model.device), key)
    cells = cells_per_batch(model.device)
    size = max(min(max(cells, _SHARED_CELLS // truth.shape[1]) // len(items), cells // LEAST_CELLS_PER_STUDENT), 1)
    for abilities, student_keys in zip(truth.split(size), keys.split(size), strict=True):
        available = truth.new_ones(len(abilities), len(items), dtype=torch.bool)
        yield VirtualStudents(model, Pool(items[None], available, student_keys, len(items)), abilities)


def population(model: ResponseModel, bank_size: int) -> Callable[[int, int], Iterator[VirtualStudents]]:
    """Gives a number of students from a key. They are of the model's population, and may be asked any item."""
    items = torch.arange(bank_size, device=model.device)
    return lambda count, key: on_items(model, items, standard_abilities(model, count, key), key)


def on_pools(model: ResponseModel, pools: list[Pool], count: int, key: int) -> Iterator[VirtualStudents]:
    """About `count` students who each borrow a real student's pool, so that their tests are like a replay's."""
    share = count / sum(len(pool.available) for pool in pools)
    for pool in pools:
        size, width = len(pool.available), max(pool.items.shape[1], LEAST_CELLS_PER_STUDENT)
        numbers = torch.arange(math.ceil(share * size), device=model.device)
        for part in numbers.split(max(cells_per_batch(model.device) // width, 1)):
            rows = part * size // len(numbers)
            borrowed = Pool(
                pool.items[rows], pool.available[rows], mix(mix(pool.student_keys[rows], key), part), pool.assured
            )
            yield VirtualStudents(model, borrowed, standard_abilities(model, len(rows), int(borrowed.student_keys[0])))
