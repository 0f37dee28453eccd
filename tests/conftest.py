import functools
import hashlib
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from hypothesis import HealthCheck, settings
from scipy.special import expit

from tests.helpers import QUICK_DATASET, options, uats
from uats_pipeline import calibrate, read_responses, simulate_log
from uats_pipeline.models.matrix import ResponseMatrix

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck), database=None
)
settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    """CI may not have time for every slow test, so each commit begins with other files."""
    if seed := os.environ.get("UATS_TEST_ORDER"):
        items.sort(key=lambda item: hashlib.sha256(f"{seed} {item.path.name}".encode()).digest())


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("UATS_REAL_DATA"):
        pytest.skip("UATS_REAL_DATA does not point at the real response logs")
    return Path(os.environ["UATS_REAL_DATA"]).resolve()


@pytest.fixture(scope="session")
def small_log():
    return simulate_log(students=400, items=60, skills=3, responses_per_student=40, seed=1)


@pytest.fixture(scope="session")
def small_matrix(small_log):
    return ResponseMatrix.from_log(small_log)


@pytest.fixture(scope="session")
def mixed_log(small_log):
    """The small log, with every third item from the fourth on marked out of 3."""
    rows, truth = small_log.responses, small_log.true_items.set_index("item_id")
    ability = rows["student_id"].map(small_log.true_students.set_index("student_id")["ability"])
    more = np.random.default_rng(0).binomial(2, expit(ability - rows["item_id"].map(truth["difficulty"])))
    is_marked = rows["item_id"].isin(truth.index[3::3])
    rows = rows.drop(columns="correct").assign(score=rows["score"] + more * is_marked, max_score=1 + 2 * is_marked)
    return read_responses(rows, items=small_log.items)


@pytest.fixture(scope="session")
def bank_of(small_log, mixed_log):
    """From a model's name, with "mixed " before it for the log that has partial credit."""
    return functools.cache(lambda name: calibrate(mixed_log if " " in name else small_log, name.split()[-1]))


@pytest.fixture
def write(tmp_path):
    def write_file(name, text, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write_file


@pytest.fixture(scope="session")
def finished_project(tmp_path_factory):
    """A project in which `uats run` has completed on a file full of awkward text. Do not change it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "finished"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "printed.log").exists():
            _run_on_awkward_text(folder)
    return folder, (folder / "printed.log").read_text()


def _run_on_awkward_text(folder):
    (folder / "resources").mkdir(parents=True)
    log = simulate_log(students=300, items=40, skills=2, responses_per_student=None, seed=2)
    hostile = {"q01": "<script>alert(1)</script>", "q02": "=1+1", "q03": "$\\frac{$ [bold]'; DROP TABLE x;--"}
    responses = log.responses.replace({"item_id": hostile, "group": {"B": "<b>B</b>"}})
    responses.loc[responses["item_id"] == hostile["q01"], "correct"] ^= 1
    responses.to_csv(folder / "answers.csv", index=False)
    (folder / "resources/local.yaml").write_text("compute: {threads: 1}")
    result = uats("run", "answers.csv", *options(QUICK_DATASET | {"goal": "answers"}), cwd=folder)
    assert result.returncode == 0, result.stderr
    (folder / "printed.log").write_text(result.stdout)
