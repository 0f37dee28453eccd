import json
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from uats_pipeline import read_responses
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Pool
from uats_pipeline.models.registry import MODELS
from uats_pipeline.project.folder import Project
from uats_pipeline.project.plan import plan
from uats_pipeline.project.settings.resources import ResourceSettings
from uats_pipeline.project.work import Work
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.stopping import FixedLength

CHECKOUT = Path(__file__).parents[1]
CPU = torch.device("cpu")
QUICK_DATASET = {
    "testlets.max_epochs": 1,
    "folds": 2,
    "test_length": 6,
    "uats.max_epochs": 2,
    "mirt.dimensions": 2,
    "mirt.residual_sd": "null",
}
# With no partial credit, grm is the 2PL.
BANKS = [*(name for name in MODELS if name != "grm"), *(f"mixed {name}" for name in MODELS if name != "1pl")]
BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
STUDY = "stopping/simulated"
ONE_DIMENSION = {"skill_sd": 0, "group_gap": 0}


def uats(*arguments, cwd):
    command = [sys.executable, "-m", "uats_pipeline", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)


def answers_of(log):
    return {(row.student_id, row.item_id): row.correct for row in log.responses.itertuples()}


def counts_of(log):
    return {reason or kind: rows for kind, reason, rows, _ in log.audit.to_numpy()}


def log_of_matrix(correct, groups=None):
    """From students x items, with NaN where there is no answer. Ids sort in the matrix's order."""
    student, item = np.nonzero(~np.isnan(np.asarray(correct, dtype=float)))
    frame = pd.DataFrame(
        {
            "student_id": [f"s{index:05}" for index in student],
            "item_id": [f"q{index:04}" for index in item],
            "correct": np.asarray(correct)[student, item].astype(int),
        }
    )
    return read_responses(frame if groups is None else frame.assign(group=np.asarray(groups)[student]))


def draw_answers(rng, logits, guessing=0.0):
    return (rng.random(logits.shape) < guessing + (1 - guessing) * expit(logits)).astype(float)


def flipped_at(responses, chosen):
    return replace(responses, credit=np.where(chosen, 1 - responses.credit, responses.credit))


def whole_bank_pool(students, items):
    return Pool(torch.arange(items)[None], torch.ones(students, items, dtype=torch.bool), torch.arange(students))


def make_selector(name, bank, seed=0):
    """The model and the selector. A learned one gets random weights, so that its features matter."""
    context = SelectorContext(bank, bank.response_model(), seed)
    selector = SELECTORS[name](context)
    if hasattr(selector, "network"):
        scramble(selector.network)
    return context.model, selector


def make_test(name, bank, length, nodes=1):
    return AdaptiveTest(*make_selector(name, bank), FixedLength(length), nodes)


def options(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def wait_for(condition, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if outcome := condition():
                return outcome
        time.sleep(0.2)
    raise TimeoutError


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def run_steps(folder, name="exam", only=None):
    """Bring a declared dataset up to date with no Dagster. Returns the names of the steps that were computed."""
    project, computed = Project(folder), []
    dataset, resources = project.dataset(name), ResourceSettings.parse({"compute": {"threads": 1}})
    for step in plan(dataset.settings):
        results = project.results(dataset, resources)
        if (only is None or step.name in only) and not results.is_current(step):
            _run(Work(results, step, "cpu"))
            computed.append(step.name)
    return computed


def run_release(folder):
    """Only the steps that a release is made from."""
    settings = Project(folder).dataset("exam").settings
    needed = {step for step in plan(settings) if step.name == "release/bundle"}
    for step in reversed(plan(settings)):
        needed.update(step.inputs(settings) if step in needed else [])
    return run_steps(folder, only={step.name for step in needed})


_SIMULATED_STUDIES = {}


def _run(work):
    """The study on simulated students reads no data and is a third of a small run, so each process does it once."""
    if work.step.name != STUDY:
        work.run()
    elif work.made_from in _SIMULATED_STUDIES:
        files, notes = _SIMULATED_STUDIES[work.made_from]
        work.store.save(work.step.name, work.made_from, files, work.step.name, **notes)
    else:
        work.run()
        stored = work.store.open(work.step.name)
        _SIMULATED_STUDIES[work.made_from] = {name: stored.raw(name) for name in stored.names}, work.notes


def declare(folder, log=None, **settings):
    """A small, quick dataset named exam. JSON is YAML."""
    Project(folder).create(with_demo=False)
    (folder / "resources/local.yaml").write_text("compute: {threads: 1, device: cpu}")
    if log is not None:
        getattr(log, "responses", log).to_csv(folder / "log.csv", index=False)
    quick = {"folds": 1, "test_length": 6, "models": "2pl", "uats": {"max_epochs": 1}, "testlets": {"max_epochs": 1}}
    (folder / "assets").mkdir(exist_ok=True)
    (folder / "assets/exam.yaml").write_text(json.dumps({"source": "log.csv"} | quick | settings))


def stored_bytes(folder):
    """Every result but those that hold a clock's reading."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != "timings.json")
    names = {path.relative_to(folder).as_posix(): path for path in paths}
    return {name: path.read_bytes() for name, path in names.items() if not re.search(r"(^|/)(\.|decisions/)", name)}


def scramble(network):
    generator = torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        parameter.data.copy_(0.3 * torch.randn(parameter.shape, generator=generator))


def sit_resuming(release, sitting, answers):
    """Saved and resumed before and after every answer."""
    while not sitting.finished:
        item_id = sitting.next_items()[-1]
        sitting = release.resume(sitting.to_json())
        sitting.answer(item_id, answers[item_id])
        sitting = release.resume(sitting.to_json())
    return sitting


def sit(sitting, answers=None):
    while not sitting.finished:
        for item_id in reversed(sitting.next_items()):
            sitting.answer(item_id, correct=int(item_id[1:]) % 3 > 0 if answers is None else answers[item_id])
    return sitting
