"""Speed, precision and exposure on TestDesign's banks: python -m benchmarks.blueprints FOLDER..."""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from scipy.special import ndtri

from tests.blueprints import real_bank, settings_of
from tests.shadow import shadow_errors
from uats_pipeline import simulate
from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.selection.fisher import FisherSelector
from uats_pipeline.simulation.virtual_students import population
from uats_pipeline.stopping import FixedLength

LENGTH, CAP, SHADOW_STUDENTS = 30, 0.3, 80


def students(count):
    return ndtri((np.arange(count) + 0.5) / count)


def rms(errors):
    return np.mean(errors**2) ** 0.5


@torch.inference_mode()
def step_times(bank, limits):
    """Of one student at a time, as in a live sitting."""
    model, times = bank.response_model(), []
    selector = FisherSelector(SelectorContext(bank, model, 0))
    test = AdaptiveTest(model, selector, FixedLength(LENGTH), 1, Constraints.of(bank, limits, model))
    for key in range(21):
        (student,) = population(model, len(bank))(1, key)
        times.append(
            np.diff([time.perf_counter(), *(time.perf_counter() for _ in test.run(student.pool, student.answer))])
        )
    return np.concatenate(times[1:])


def measure(folder):
    bank, blueprint, checker = real_bank(folder)
    limits, start = settings_of(blueprint), time.process_time()
    tests = simulate(bank, abilities=students(2000), test_length=LENGTH, constraints=limits, device="cpu")
    print(
        f"{folder.name}: {(time.process_time() - start) / 2:.1f} CPU ms a test, "
        f"{checker.broken_tests(tests.traces)} of 2,000 broken"
    )
    print(
        f"  live step: {1000 * np.quantile(step_times(bank, limits), 0.95):.1f} ms at the 95th percentile", flush=True
    )
    capped = simulate(
        bank, abilities=students(4000) + 0.5, test_length=LENGTH, constraints=settings_of(blueprint, max_exposure=CAP)
    )
    shares = (capped.traces["item_id"].value_counts() / 4000).head(7).round(3).to_dict()
    print(f"  cap {CAP}, cohort 0.5 SD abler: {shares}, {checker.broken_tests(capped.traces)} broken", flush=True)
    few = students(SHADOW_STUDENTS)
    ours = simulate(bank, abilities=few, test_length=LENGTH, constraints=limits).standard_errors
    print(
        f"  posterior SD: {rms(ours):.4f}, and {rms(shadow_errors(bank, checker, LENGTH, few)):.4f} by an exact "
        f"shadow test"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    for each in sys.argv[1:]:
        measure(Path(each))
