import logging
import multiprocessing

import pytest

from tests.helpers import declare
from uats_pipeline.defs.instance import open_instance
from uats_pipeline.defs.launch import Listener, launch
from uats_pipeline.project.folder import Project
from uats_pipeline.project.settings.resources import ResourceSettings
from uats_pipeline.project.steps.banks import review
from uats_pipeline.project.steps.log import log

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
