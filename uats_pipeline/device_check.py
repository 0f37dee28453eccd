"""Check a CUDA device against the CPU, and time both: ``python -m uats_pipeline.device_check``.

It runs on simulated data, and needs neither Dagster nor DuckDB. The exit status is 1 if any result differs.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from uats_pipeline.administration.aim import Aim, GoalName
from uats_pipeline.administration.constraints.settings import ConstraintSettings, ContentBound, ItemSets
from uats_pipeline.administration.interfaces import Selector, SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.base.devices import resolve_device
from uats_pipeline.errors import UatsError
from uats_pipeline.evaluation.folds import assign_folds, default_test_length, students_in_role
from uats_pipeline.evaluation.metrics import metrics_by_length
from uats_pipeline.ingest.simulator import simulate_log
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.calibration import calibrate
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.registry import MODELS
from uats_pipeline.selection.registry import SELECTORS, is_defined
from uats_pipeline.simulation.query import query_flags
from uats_pipeline.simulation.replay import Replay, ReplayResult
from uats_pipeline.simulation.simulate import simulate
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.training.bilevel import uats_search
from uats_pipeline.training.settings import UatsSettings

_CPU = torch.device("cpu")
_GOALS: tuple[GoalName, ...] = ("score", "answers")


@dataclass(frozen=True)
class Task:
    """`run` gives numbers that may differ between devices by `tolerance`, on average."""

    name: str
    run: Callable[[torch.device], np.ndarray]
    tolerance: float


class Workload:
    def __init__(self, students: int, items: int, responses_per_student: int, *, has_marks: bool) -> None:
        log = simulate_log(students=students, items=items, responses_per_student=responses_per_student)
        everyone = ResponseMatrix.from_log(log)
        if has_marks:
            # Every third item gets a second mark, which goes with the student's mean on all the items.
            means = np.bincount(everyone.student, everyone.credit) / everyone.counts
            second = np.random.default_rng(0).random(len(everyone.item)) < means[everyone.student]
            everyone = replace(
                everyone, credit=np.where(everyone.item % 3, everyone.credit, (everyone.credit + second) / 2)
            )
        folds = assign_folds(everyone, 1, seed=0)
        self._training, self._test = (students_in_role(everyone, folds, 0, role) for role in ("train", "test"))
        self._is_query = query_flags(self._test, seed=0)
        self._length = default_test_length(self._test, self._is_query)

    def tasks(self, models: list[str], selectors: list[str]) -> Iterator[Task]:
        # Rounding can flip a near tie between two items, so results that follow picks get more room.
        for model in models:
            bank = calibrate(self._training, model, device=_CPU)
            yield Task(f"{model}: calibration", partial(self._calibrate, model), 1e-3)
            for selector in (name for name in selectors if is_defined(model, name)):
                yield Task(f"{model}: replay with {selector}", partial(self._replay, bank, selector), 1e-3)
            yield Task(f"{model}: replay with testlets", partial(self._testlets, bank), 1e-3)
            yield Task(f"{model}: simulated fisher tests", partial(self._simulate, bank), 1e-2)
            yield Task(f"{model}: tests under a blueprint", partial(self._constrained, bank), 2e-2)
            for goal in _GOALS:
                yield Task(f"{model}: an epoch of uats, {goal}", partial(self._train, bank, goal), 3e-3)

    def _calibrate(self, model: str, device: torch.device) -> np.ndarray:
        fitted = calibrate(self._training, model, device=device).response_model()
        return fitted.predict(fitted.prior(1), torch.arange(self._training.shape[1])[None]).numpy()

    def _replay(self, bank: Bank, selector: str, device: torch.device) -> np.ndarray:
        context = SelectorContext(bank, bank.response_model(device), seed=0)
        result = self._replayed(context, SELECTORS[selector](context))
        return result.predictions[f"after_{self._length}"].to_numpy()

    def _simulate(self, bank: Bank, device: torch.device) -> np.ndarray:
        abilities = np.linspace(-2.5, 2.5, min(self._test.shape[0], 2**24 // len(bank)))
        return simulate(bank, abilities=abilities, test_length=self._length, device=device).estimates

    def _constrained(self, bank: Bank, device: torch.device) -> np.ndarray:
        number = np.arange(len(bank))
        bank = replace(bank, items=bank.items.assign(passage=number // 8, topic=number % 3, kind=number % 2))
        content = ContentBound(each="topic", min=3, max=5), ContentBound(each="kind", min=5)
        limits = ConstraintSettings(content, sets=ItemSets("passage", 3, 3, 4, 4))
        tests = simulate(bank, abilities=np.linspace(-2, 2, 1000), test_length=12, constraints=limits, device=device)
        return np.array([tests.standard_errors.mean(), tests.lengths.mean()])

    def _train(self, bank: Bank, goal: GoalName, device: torch.device) -> np.ndarray:
        context = SelectorContext(bank, bank.response_model(device), 0, Aim(goal))
        search = uats_search(context, UatsSettings(epoch_students=self._training.shape[0]))
        loss = search.train_epoch(self._training, self._length, epoch=1)
        result = self._replayed(context, search.selector)
        return np.array([loss, metrics_by_length(result.predictions.iloc[:50_000])["log_loss"].mean()])

    def _replayed(self, context: SelectorContext, selector: Selector, nodes: int = 1) -> ReplayResult:
        test = AdaptiveTest(context.model, selector, FixedLength(self._length), nodes)
        return Replay(self._test, self._is_query, self._length, context.model.device).run(test)

    def _testlets(self, bank: Bank, device: torch.device) -> np.ndarray:
        context = SelectorContext(bank, bank.response_model(device), seed=0)
        return self._replayed(context, SELECTORS["uats"](context), nodes=3).predictions.iloc[:, -1].to_numpy()


def _timed(task: Task, device: torch.device) -> tuple[np.ndarray, float]:
    """The second of two runs, so that loading kernels is not counted. Reading the result waits for the device."""
    task.run(device)
    start = time.perf_counter()
    result = task.run(device)
    return result, time.perf_counter() - start


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--students", type=int, default=20_000)
    parser.add_argument("--items", type=int, default=1_000)
    parser.add_argument("--responses-per-student", type=int, default=130)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--selectors", nargs="+", choices=list(SELECTORS), default=list(SELECTORS))
    parser.add_argument("--partial-credit", action="store_true")
    parser.add_argument("--only", default="", metavar="TEXT", help="Run the tasks whose names hold this.")
    options = parser.parse_args(arguments)
    try:
        device = resolve_device(options.device)
    except UatsError:
        print("torch finds no CUDA device, so there is nothing to check.", file=sys.stderr)
        return 2

    name = torch.cuda.get_device_name(device) if device.type == "cuda" else str(device)
    print(f"{name} against {torch.get_num_threads()} CPU threads, torch {torch.__version__}, simulated data")
    print(f"{'':40}{'CPU s':>8}{'device s':>10}{'speed-up':>10}{'difference':>12}")
    agrees = []
    workload = Workload(
        options.students, options.items, options.responses_per_student, has_marks=options.partial_credit
    )
    for task in (task for task in workload.tasks(options.models, options.selectors) if options.only in task.name):
        (expected, cpu_s), (actual, device_s) = _timed(task, _CPU), _timed(task, device)
        difference = np.abs(actual - expected).mean()
        agrees.append(difference <= task.tolerance)
        figures = f"{cpu_s:8.2f}{device_s:10.2f}{cpu_s / device_s:9.1f}x{difference:12.1e}"
        print(f"{task.name:40}{figures}  {'ok' if agrees[-1] else 'DIFFERS'}", flush=True)
    return 0 if all(agrees) else 1


if __name__ == "__main__":
    sys.exit(main())
