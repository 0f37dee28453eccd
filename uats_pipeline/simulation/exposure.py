"""How often items are shown: measuring it, and holding it to a cap."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from uats_pipeline.administration.constraints.blueprint import Blueprint
from uats_pipeline.administration.constraints.forms import required_items
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.base.hashing import salt
from uats_pipeline.errors import UatsError
from uats_pipeline.simulation.traces import Trace
from uats_pipeline.simulation.virtual_students import VirtualStudents

THOROUGH, QUICK = (300, 300, 300, 400, 700, 1000, 2000, 3000), (100, 100, 200)
"""The simulated students in each round. A quick fit is about as exact as a fold's test students can tell."""
COHORTS = (-0.75, 0.0, 0.75)
"""The mean abilities of the cohorts that a cap is held for."""
_SPREAD = 1.25
_LEAST_ADMISSION = 1e-3


def exposure_statistics(tests: pd.Series, asked: pd.Series, bank_size: int) -> dict[str, float]:
    """From the test and the item of each question. `overlap` is the mean share of items that two tests share."""
    count, shown = tests.nunique(), asked.value_counts().to_numpy(float)
    return {
        "max_exposure": float(shown.max(initial=0) / max(count, 1)),
        "overlap": float((shown * (shown - 1)).sum() / max((count - 1) * len(asked), 1)),
        "unused_share": 1 - len(shown) / bank_size,
    }


def meets_content(tests: pd.Series, items: np.ndarray, blueprint: Blueprint) -> np.ndarray:
    """For each question, in the order asked: whether its test could end there and obey the blueprint."""
    row, place = pd.factorize(tests)[0], tests.groupby(tests.to_numpy()).cumcount().to_numpy()
    padded = np.full((row.max() + 1, place.max() + 1), -1)
    padded[row, place] = items
    return blueprint.may_end(padded, padded >= 0)[row, place]


def least_cap(blueprint: Blueprint, length: int) -> float:
    """The exposure of the average item, or of the average set if that is higher."""
    items, sets = int(blueprint.allowed.sum()), blueprint.sets
    of_sets = sets.bounds.minimum.max(initial=0) / len(sets) if sets else 0.0
    return min(max(length / max(items, 1), of_sets), 1.0)


def require_room(cap: float | None, blueprint: Blueprint, length: int) -> None:
    if cap is not None and cap < (least := least_cap(blueprint, length)) - 1e-9:
        raise UatsError(
            f"max_exposure is {cap:g}, but tests of {length} from {blueprint.allowed.sum():,} items show the average "
            f"{'set' if blueprint.sets else 'item'} to {least:.3g} of the students. Raise it, shorten the test or add "
            "items."
        )


def with_admission(test: AdaptiveTest, admission: np.ndarray | torch.Tensor | None) -> AdaptiveTest:
    chances = None if admission is None else torch.as_tensor(admission).to(test.model.device, torch.float32)
    return replace(test, constraints=replace(test.constraints, admission=chances))


def with_exposure_cap(
    test: AdaptiveTest,
    cap: float | None,
    bank_size: int,
    students: Callable[[int, int], Iterable[VirtualStudents]],
    rounds: Sequence[int] = THOROUGH,
) -> AdaptiveTest:
    """Fit the chance that each item is open to a student (van der Linden and Veldkamp's item eligibility).

    `students` simulates a given number from a key. Their abilities are spread wider and then weighted, so that one
    simulation gives the exposure in each of `COHORTS`. The chances start at the cap, which is safe whatever the
    selector does, and rise. Starting at 1 would need a round for each layer of items that the last one displaced.
    """
    if cap is None or cap >= 1:
        return test
    unit, is_free = exposure_units(test, bank_size)
    admission = np.where(is_free, 1.0, cap)
    for number, count in enumerate(rounds):
        batches = [_spread(batch) for batch in students(count, salt("exposure", number))]
        trace = Trace.join([batch.take(with_admission(test, admission)) for batch in batches])
        ability = torch.cat([batch.truth[:, 0] for batch in batches]).cpu().numpy()
        # Each student counts once for a set, however many of its items they get.
        student, shown = np.divmod(
            np.unique((np.arange(len(ability))[:, None] * bank_size + unit[trace.items])[trace.was_asked]), bank_size
        )
        weights = np.exp((ability / _SPREAD) ** 2 / 2 - (ability - np.c_[COHORTS].T) ** 2 / 2)
        rate = np.max([np.bincount(shown, each[student], bank_size) / each.sum() for each in weights], axis=0)[unit]
        cautious = rate + 0.5 * np.sqrt(cap * (1 - cap) / len(ability))
        admission = np.where(is_free, 1.0, (admission * cap / cautious).clip(_LEAST_ADMISSION, 1))
    return with_admission(test, admission)


def exposure_units(test: AdaptiveTest, bank_size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each item: the one that stands for its set, and whether the blueprint puts that in every test."""
    unit, blueprint = np.arange(bank_size), test.constraints.blueprint
    if blueprint is None:
        return unit, np.zeros(bank_size, dtype=bool)
    if sets := blueprint.sets:
        unit = np.where(sets.of < len(sets), pd.Series(unit).groupby(sets.of).transform("first"), unit)
    return unit, np.isin(unit, unit[required_items(blueprint, test.stopping.max_questions)])


def _spread(batch: VirtualStudents) -> VirtualStudents:
    return replace(batch, truth=torch.cat([_SPREAD * batch.truth[:, :1], batch.truth[:, 1:]], dim=1))
