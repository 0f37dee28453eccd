"""Simulated tests and live steps against their peers, on simulated banks, with each one's RMSE of ability."""

import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

from benchmarks.peer_runs import PEER_ENVIRONMENT, PEER_PYTHON, SCRIPTS
from uats_pipeline import calibrate, simulate, simulate_log
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.release.marking import Marking
from uats_pipeline.release.pretest import Pretest
from uats_pipeline.release.sitting import Sitting, Ticket
from uats_pipeline.scoring.reporting import Reporting
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.stopping import FixedLength


def bank_of(items, model="2pl", **structure):
    return calibrate(
        simulate_log(students=3000, items=items, responses_per_student=300), model, device="cpu", **structure
    )


def curves(bank):
    return {"a": bank.parameters["discrimination"].to_numpy(), "b": bank.parameters["difficulty"].to_numpy()}


def peer(way, bank, abilities):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(arrays := Path(folder, "arrays.npz"), abilities=abilities, **curves(bank))
        printed = subprocess.check_output(
            [PEER_PYTHON, SCRIPTS / "administer.py", way, arrays], text=True, env=PEER_ENVIRONMENT
        )
    return map(float, printed.split()[-2:])


def live(bank, selector, abilities):
    """The median seconds to pick an item and take its answer, and the RMSE."""
    context, ids, (a, b) = (
        SelectorContext(bank, bank.response_model(), 0),
        bank.parameters["item_id"].tolist(),
        curves(bank).values(),
    )
    test, rng, timings, errors = (
        AdaptiveTest(context.model, SELECTORS[selector](context), FixedLength(20)),
        np.random.default_rng(0),
        [],
        [],
    )
    index = {item_id: number for number, item_id in enumerate(ids)}
    no_pretest = Pretest([], 0, bank.items, obeys_enemies=False)
    marking, reporting = Marking.of(bank.items, None, bank), Reporting(bank, context.model, None, None)
    for ability in abilities:
        answers = dict(zip(ids, (rng.logistic(size=len(a)) < a * (ability - b)).tolist(), strict=True))
        sitting = Sitting(test, Ticket("", "cat", 0, None, None, []), ids, index, no_pretest, marking, reporting)
        while not sitting.finished:
            start = time.perf_counter()
            for item_id in sitting.next_items():
                sitting.answer(item_id, answers[item_id])
            timings.append(time.perf_counter() - start)
        errors.append(sitting.ability - ability)
    return np.median(timings), np.sqrt(np.mean(np.square(errors)))


if __name__ == "__main__":
    bank, abilities = bank_of(950), np.random.default_rng(0).normal(size=10_000)
    ours = np.median(
        timeit.repeat(lambda: simulate(bank, abilities=abilities, device="cpu"), number=1, repeat=5)
    ) / len(abilities)
    rmse = np.sqrt(np.mean((simulate(bank, abilities=abilities, device="cpu").estimates - abilities) ** 2))
    print(
        "Simulated Fisher tests, 950 items, 20 questions\n"
        f"  uats-pipeline {1 / ours:10,.0f} a second          RMSE {rmse:.3f}"
    )
    for way in ("mirt-batch", "catsim"):
        seconds, rmse = peer(way, bank, abilities)
        print(f"  {way:13} {1 / seconds:10,.0f} a second {seconds / ours:7.1f}x RMSE {rmse:.3f}", flush=True)

    banks, abilities = {"2pl": bank_of(1000), "mirt": bank_of(1000, "mirt")}, abilities[:300]
    print("One live step, 1,000 items")
    steps = {
        (model, selector): live(banks[model], selector, abilities) for model in banks for selector in ("fisher", "uats")
    }
    for (model, selector), (seconds, rmse) in steps.items():
        print(f"  {model:5}{selector:8} {1000 * seconds:.3f} ms" + f"          RMSE {rmse:.3f}" * (model == "2pl"))
    seconds, rmse = peer("mirt-steps", banks["2pl"], abilities)
    print(f"  Python mirt   {1000 * seconds:.3f} ms {seconds / steps['2pl', 'fisher'][0]:7.1f}x RMSE {rmse:.3f}")
