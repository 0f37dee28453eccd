"""Helper processes, which do a run's coming steps while its own process does the present one.

A step's result is its stored files, so it is the same whoever makes it. A step that fails in a helper is simply done
again by the run, which then reports the fault in the usual way.
"""

import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import joblib
import psutil

from uats_pipeline.project.step import Step
from uats_pipeline.project.store.names import LOG
from uats_pipeline.project.store.results import Results
from uats_pipeline.project.work import Work

Messages = list[tuple[int, str]]
"""What a step logged, each with its level."""
_HELPER = "uats_pipeline.project.helper"
# A run has little more than this many steps that can be done at once.
_MOST_PROCESSES = 10
_CONTAINER_LIMITS = [Path("/sys/fs/cgroup", name) for name in ("memory.max", "memory/memory.limit_in_bytes")]
_BYTES_PER_PROCESS, _BYTES_PER_RESPONSE, _SHARE_OF_MEMORY = 800 * 2**20, 200, 0.5


def work_ahead(results: Results, step: Step, run_id: str) -> Messages | None:
    """Bring a step up to date on the CPU. None if it failed."""
    messages: Messages = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append((record.levelno, record.getMessage()))

    log = logging.Logger(step.name)
    log.addHandler(Collector())
    with suppress(Exception):
        if results.is_current(step):
            return messages
        work = Work(results, step, "cpu", log)
        work.notes["run"] = run_id
        return None if work.run() else messages
    return None


class Crew:
    """`steps` are the run's, in order. `results` gives a fresh view of the store."""

    def __init__(self, results: Callable[[], Results], steps: list[Step], run_id: str) -> None:
        self._results, self._run_id, self._change = results, run_id, threading.Condition()
        settings = results().dataset.settings
        self._unfinished = {step: step.inputs(settings) for step in steps}
        # A step that reads the source or touches the shelf waits until the run comes to it.
        self._free = [step for step in steps if not (step.kind.reads_source or step.kind.still_holds)]
        self._taken: set[Step] = set()
        self._messages: dict[Step, Messages] = {}
        self._helpers: list[subprocess.Popen[str]] = []
        self._is_closed, self._room = False, 1

    def grow(self) -> None:
        """To the cores and the memory that there are. Until the log has been read, its size is not known."""
        results, log = self._results(), self._results().store.find(LOG)
        wanted = min(joblib.cpu_count() // results.threads, _MOST_PROCESSES)
        if log and all(step.name != LOG for step in self._unfinished):
            needed = _BYTES_PER_PROCESS + _BYTES_PER_RESPONSE * (log.stamp.get("table") or {"rows": 0})["rows"]
            self._room = min(wanted, int(_SHARE_OF_MEMORY * _memory() // needed))
        else:
            self._room = min(wanted, 2, int(_SHARE_OF_MEMORY * _memory() // _BYTES_PER_PROCESS))
        while len(self._helpers) < self._room - 1:
            self._helpers.append(_start_helper())
            threading.Thread(target=self._keep_busy, args=(len(self._helpers), results), daemon=True).start()

    @contextmanager
    def turn_of(self, step: Step) -> Iterator[Messages]:
        """In this block, no helper is at work on the step. While one still is, this process does other steps."""
        while other := self._wait_for(step):
            self._settle(other, work_ahead(self._results(), other, self._run_id))
        yield self._messages.get(step, [])
        if step.name == LOG:
            # Before any helper can take a step of a log that is too large to hold twice.
            with self._change:
                self._unfinished.pop(step, None)
                self.grow()
        self._settle(step, [])

    def close(self) -> None:
        with self._change:
            self._is_closed = True
            self._change.notify_all()
        for helper in self._helpers:
            helper.kill()
            helper.wait()

    def _wait_for(self, step: Step) -> Step | None:
        """Another step to do meanwhile, or None once this one is the caller's."""
        with self._change:
            while step in self._taken:
                if other := self._take():
                    return other
                self._change.wait(1)
            self._free = [each for each in self._free if each != step]
            return None

    def _take(self) -> Step | None:
        """Trainings first, since they are long and much waits for them."""
        ready = [step for step in self._free if self._unfinished.keys().isdisjoint(self._unfinished[step])]
        if step := min(ready, key=lambda each: not each.kind.trains, default=None):
            self._free.remove(step)
            self._taken.add(step)
        return step

    def _settle(self, step: Step, messages: Messages | None) -> None:
        with self._change:
            self._taken.discard(step)
            if messages is not None:
                self._messages[step] = messages
                self._unfinished.pop(step, None)
            self._change.notify_all()

    def _keep_busy(self, number: int, results: Results) -> None:
        helper, dataset = self._helpers[number - 1], results.dataset
        terms = {"store": str(results.store.folder), "threads": results.threads, "run_id": self._run_id}
        terms |= {
            "name": dataset.name,
            "folder": str(dataset.folder),
            "settings": dataset.settings.model_dump(mode="json"),
        }
        is_alive = _ask(helper, terms) is not None
        while is_alive:
            with self._change:
                step = self._change.wait_for(lambda: self._is_closed or (number < self._room and self._take()))
            if not isinstance(step, Step):
                return
            self._settle(step, _ask(helper, step.name))
            is_alive = helper.poll() is None


def _memory() -> int:
    """In a container, psutil gives the host's."""
    limits = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())])


def _start_helper() -> "subprocess.Popen[str]":
    # In a session of its own, so that Ctrl+C reaches the run alone. A helper ends when its input does.
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    command, pipe = [sys.executable, "-m", _HELPER], subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment, start_new_session=True)


def _ask(helper: "subprocess.Popen[str]", request: object) -> Any:
    """None if the helper has died."""
    assert helper.stdin and helper.stdout
    try:
        print(json.dumps(request), file=helper.stdin, flush=True)
        return json.loads(helper.stdout.readline())
    except (OSError, ValueError):
        helper.kill()
        helper.wait()
        return None
