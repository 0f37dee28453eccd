"""Run tests on simulated students of known ability."""

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uats_pipeline.administration.aim import Aim, GoalName
from uats_pipeline.administration.constraints.blueprint import Blueprint, require_known_values
from uats_pipeline.administration.constraints.forms import require_a_form
from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.constraints.settings import ConstraintSettings
from uats_pipeline.administration.interfaces import SelectorContext, StoppingRule
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import StopReason
from uats_pipeline.base.hashing import salt
from uats_pipeline.errors import UatsError, listed
from uats_pipeline.models.bank import Bank, require_bank
from uats_pipeline.selection.registry import SELECTORS, require_pair
from uats_pipeline.simulation.exposure import exposure_statistics, require_room, with_exposure_cap
from uats_pipeline.simulation.traces import Trace
from uats_pipeline.simulation.virtual_students import on_items, population
from uats_pipeline.stopping.confidence import Confidence
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.stopping.settings import require_ability


@dataclass(frozen=True)
class SimulatedTests:
    """One test per given ability, in the same order."""

    _trace: Trace
    _items: pd.DataFrame

    @property
    def estimates(self) -> np.ndarray:
        return self._trace.ability[:, -1].astype(float)

    @property
    def standard_errors(self) -> np.ndarray:
        return self._trace.standard_error[:, -1].astype(float)

    @property
    def lengths(self) -> np.ndarray:
        return self._trace.was_asked.sum(1)

    @property
    def stop_reasons(self) -> np.ndarray:
        return np.array([reason.name.lower() for reason in StopReason])[self._trace.stop_reason]

    @cached_property
    def traces(self) -> pd.DataFrame:
        """One row per question: `test`, `question`, `stage`, `item_id`, `correct`, `ability`, `standard_error`.

        With partial credit, there are `score` and `max_score` too.
        """
        return self._trace.table(pd.RangeIndex(len(self._trace.items), name="test"), self._items)

    @property
    def exposure(self) -> dict[str, float]:
        """`max_exposure`, `overlap` and `unused_share`."""
        return exposure_statistics(self.traces["test"], self.traces["item_id"], len(self._items))


def simulate(
    bank: Bank,
    selector: str = "fisher",
    *,
    abilities: ArrayLike,
    test_length: int = 20,
    seed: int = 0,
    device: str | torch.device = "auto",
    testlet_size: int = 1,
    constraints: ConstraintSettings = ConstraintSettings(),
    stopping: StoppingRule | None = None,
    goal: GoalName = "score",
) -> SimulatedTests:
    """Give each ability one adaptive test from the whole bank, with answers drawn from the bank's model.

    With one seed, a student gives the same answer to an item whichever selector asks it.

    Args:
        bank: The result of `calibrate` or `read_bank`, or a release's `bank`.
        selector: The name of the rule that picks each question. A learned one is untrained here.
        abilities: One number for each student: their true overall ability, with any other dimensions drawn from the
            population. A row for each student gives every dimension.
        test_length: How many questions each test asks, unless `stopping` is given.
        device: `auto`, `cpu` or `cuda`.
        testlet_size: How many questions are picked before any of them is answered.
        constraints: The blueprint, and any exposure cap.
        stopping: A rule from `uats_pipeline.stopping`, for tests of variable length.
        goal: What the selector `uats` picks for: `score`, `decision` or `answers`.

    Returns:
        The tests, with their `estimates`, `standard_errors`, `lengths`, `stop_reasons`, `traces` and `exposure`.

    Raises:
        UatsError: If no test can meet the constraints. The message names those that conflict.

    Example:
        >>> tests = simulate(bank, abilities=np.random.default_rng(0).normal(size=1000), test_length=15)
        >>> tests.standard_errors.mean()
    """
    bank = require_bank(bank, "simulate")
    require_pair(bank.model, selector)
    if goal not in get_args(GoalName):
        raise UatsError(f"goal is {goal!r}. Use one of: {listed(get_args(GoalName))}.")
    if isinstance(stopping, Confidence):
        require_ability(stopping.cut)
    model = bank.response_model(device)
    dimensions = model.prior(1).mean.shape[1]
    truth = _full_abilities(np.asarray(abilities, dtype=np.float32), dimensions, seed).to(model.device)
    for name, value in (("test_length", test_length), ("testlet_size", testlet_size)):
        if value < 1:
            raise UatsError(f"{name} is {value}. It must be at least 1.")
    # One step past the bank's size is enough to end with "no items left".
    stopping = stopping or FixedLength(min(test_length, len(bank) + 1))
    require_known_values(bank.items, constraints)
    limits, items = Constraints.of(bank, constraints, model), torch.arange(len(bank), device=model.device)
    blueprint = limits.blueprint or Blueprint.of(bank.items, constraints)
    require_a_form(blueprint, stopping.max_questions)
    require_room(constraints.max_exposure, blueprint, stopping.max_questions)
    test = AdaptiveTest(
        model, SELECTORS[selector](SelectorContext(bank, model, seed, Aim(goal))), stopping, testlet_size, limits
    )
    test = with_exposure_cap(test, constraints.max_exposure, len(bank), population(model, len(bank)))
    traces = [batch.take(test) for batch in on_items(model, items, truth, salt("simulated students", seed))]
    return SimulatedTests(Trace.join(traces), bank.items)


def _full_abilities(abilities: np.ndarray, dimensions: int, seed: int) -> Tensor:
    given = abilities[:, None] if abilities.ndim == 1 else abilities
    if given.ndim != 2 or given.shape[1] not in (1, dimensions) or not len(given) or not np.isfinite(given).all():
        raise UatsError(f"abilities must hold a finite number, or a row of {dimensions}, for one or more students.")
    others = np.random.default_rng([seed, 1]).standard_normal((len(given), dimensions - given.shape[1]), np.float32)
    return torch.from_numpy(np.hstack([given, others]))
