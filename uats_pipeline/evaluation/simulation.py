"""Run tests on simulated students of known ability."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uats_pipeline.administration.interfaces import AnswerSource, SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Pool, StopReason
from uats_pipeline.devices import cells_per_batch
from uats_pipeline.errors import UatsError
from uats_pipeline.evaluation.traces import Trace
from uats_pipeline.hashing import mix, salt, uniform
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import ResponseModel
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.stopping.fixed_length import FixedLength


@dataclass(frozen=True)
class SimulatedTests:
    """One test per given ability, in the same order."""

    _trace: Trace
    _item_ids: pd.Series

    @property
    def estimates(self) -> np.ndarray:
        return self._trace.ability[:, -1].astype(float)

    @property
    def standard_errors(self) -> np.ndarray:
        return self._trace.standard_error[:, -1].astype(float)

    @property
    def stop_reasons(self) -> np.ndarray:
        return np.array([reason.name.lower() for reason in StopReason])[self._trace.stop_reason]

    @cached_property
    def traces(self) -> pd.DataFrame:
        """One row per question: `test`, `question`, `item_id`, `correct`, `ability`, `standard_error`."""
        return self._trace.table(pd.RangeIndex(len(self._trace.items), name="test"), self._item_ids)


@torch.no_grad()
def simulate(
    bank: Bank,
    selector: str = "fisher",
    *,
    abilities: ArrayLike,
    test_length: int = 20,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> SimulatedTests:
    """Give each ability one adaptive test from the whole bank, with answers drawn from the bank's model.

    An ability is the overall one, with any other dimensions drawn from the population, or else a whole vector.
    With one seed, a student gives the same answer to an item whichever selector asks it.
    """
    model = bank.response_model(device)
    truth = _full_abilities(np.asarray(abilities, dtype=np.float32), model.prior(1).mean.shape[1], seed).to(
        model.device
    )
    if test_length < 1:
        raise UatsError(f"test_length is {test_length}. It must be at least 1.")
    # One step past the bank's size is enough to end with "no items left".
    stopping = FixedLength(min(test_length, len(bank) + 1))
    test = AdaptiveTest(model, SELECTORS[selector](SelectorContext(bank, model, seed)), stopping)

    keys = mix(torch.arange(len(truth), device=model.device), salt("simulated students", seed))
    size = max(cells_per_batch(model.device) // len(bank), 1)
    traces = [_run_batch(test, len(bank), *batch) for batch in zip(truth.split(size), keys.split(size), strict=True)]
    return SimulatedTests(Trace.join(traces), bank.parameters["item_id"])


def drawn_answers(model: ResponseModel, pool: Pool, truth: Tensor) -> AnswerSource:
    """Answers drawn from the model, for students of ability `truth` (S, D)."""

    def answer(slots: Tensor) -> Tensor:
        items = pool.items_at(slots)
        logit, _ = model.linearize(truth, items)
        return (uniform(mix(pool.student_keys[:, None], items)) < logit.sigmoid()).float()

    return answer


def _full_abilities(abilities: np.ndarray, dimensions: int, seed: int) -> Tensor:
    given = abilities[:, None] if abilities.ndim == 1 else abilities
    if given.ndim != 2 or given.shape[1] not in (1, dimensions) or not len(given) or not np.isfinite(given).all():
        raise UatsError(f"abilities must hold a finite number, or a row of {dimensions}, for one or more students.")
    others = np.random.default_rng([seed, 1]).standard_normal((len(given), dimensions - given.shape[1]), np.float32)
    return torch.from_numpy(np.hstack([given, others]))


def _run_batch(test: AdaptiveTest, bank_size: int, truth: Tensor, keys: Tensor) -> Trace:
    available = truth.new_ones(len(truth), bank_size, dtype=torch.bool)
    pool = Pool(torch.arange(bank_size, device=truth.device)[None], available, keys)
    return Trace.follow(test.run(pool, drawn_answers(test.model, pool, truth)))
