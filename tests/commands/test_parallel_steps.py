import logging
import multiprocessing
from contextlib import closing

import dagster as dg
import joblib
import psutil
import pytest

from tests.helpers import declare, run_steps, stored_bytes
from uats_pipeline import dataset_definitions
from uats_pipeline.defs.instance import open_instance
from uats_pipeline.defs.launch import Listener, launch
from uats_pipeline.project import crew
from uats_pipeline.project.folder import Project
from uats_pipeline.project.plan import plan
from uats_pipeline.project.settings.resources import ResourceSettings
from uats_pipeline.project.steps.banks import review
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.work import Work

PARALLEL = ResourceSettings.parse({"compute": {"parallel_steps": 2, "threads": 1, "device": "cpu"}})


@pytest.fixture
def heard_from(tmp_path, small_log, monkeypatch):
    """Runs those steps of a log with a miskeyed item. Returns what the listener was told, in order."""
    monkeypatch.setenv("DAGSTER_HOME", "")
    responses = small_log.responses.copy()
    responses.loc[responses["item_id"] == "q01", "correct"] ^= 1
    declare(tmp_path, responses)

    def run(until, *steps):
        project, heard = Project(tmp_path), []
        listener = Listener(
            lambda step: heard.append(f"start {step}"),
            lambda step: heard.append(f"done {step}"),
            lambda *message: heard.append(f"{logging.getLevelName(message[-2])} {message[-1]}"),
        )
        with open_instance(project, PARALLEL) as instance:
            launch(instance, project.dataset("exam"), PARALLEL, until, list(steps), listener)
        return heard

    return run


@pytest.mark.slow
def test_a_warning_arrives_once_from_a_steps_own_process_and_in_its_place(heard_from):
    start, warning, done = heard_from("calibration", log(), review())[2:]
    assert (start, done) == ("start bank_review", "done bank_review")
    assert warning.startswith("WARNING Item q01 looks miskeyed")


@pytest.mark.slow
def test_steps_get_their_own_processes_where_there_is_no_fork(heard_from, monkeypatch):
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: ["spawn"])
    assert heard_from("responses", log()) == ["start responses", "done responses"]


@pytest.mark.slow
def test_helpers_give_the_same_bytes_as_one_process_even_if_one_is_killed(tmp_path, small_log, monkeypatch):
    alone, helped, done_here = tmp_path / "alone", tmp_path / "helped", []
    for folder in (alone, helped):
        folder.mkdir()
        declare(folder, small_log, folds=3, selectors="uats")
    steps, run = run_steps(alone), Work.run

    def counted(work):
        done_here.append(work.step.name)
        if work.step.name == "release/baseline":
            psutil.Process().children()[-1].kill()
        return run(work)

    monkeypatch.setattr(Work, "run", counted)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    before, job = psutil.Process().children(), dataset_definitions(helped).resolve_job_def("exam_job")
    assert job.execute_in_process(instance=dg.DagsterInstance.ephemeral()).success
    assert len(set(done_here)) == len(done_here) < len(steps)
    assert psutil.Process().children() == before
    assert stored_bytes(helped / "output") == stored_bytes(alone / "output")


@pytest.mark.parametrize(("limit", "helpers"), [(str(2**31), 0), ("max", 1)])
def test_a_small_container_gets_no_helper(tmp_path, small_log, monkeypatch, limit, helpers):
    declare(tmp_path, small_log)
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(crew, "_CONTAINER_LIMITS", [tmp_path / "memory.max"])
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    project, before = Project(tmp_path), len(psutil.Process().children())
    results = project.results(project.dataset("exam"), PARALLEL)
    with closing(crew.Crew(lambda: results, list(plan(results.dataset.settings))[:1], "run")) as team:
        team.grow()
        assert len(psutil.Process().children()) - before == helpers
