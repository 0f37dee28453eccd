import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.delivery import CREDENTIALS, new_section, results, serving, survives_kills, waiting
from tests.helpers import CHECKOUT, ONE_DIMENSION, declare, run_steps
from uats_pipeline import dataset_definitions, load_release, simulate_log
from uats_pipeline.serving.database import Database

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    declare(tmp_path)
    shutil.copytree(CHECKOUT / "tests/fixtures/format_3/releases", tmp_path / "output/exam/releases")
    return tmp_path


def test_the_whole_loop(tmp_path):
    log, rng = (
        simulate_log(students=600, items=32, responses_per_student=None, **ONE_DIMENSION),
        np.random.default_rng(0),
    )
    truth, new = log.true_items.set_index("item_id"), log.true_items.nlargest(2, "discrimination")["item_id"].tolist()
    log.items[["item_id"]].to_csv(tmp_path / "items.csv", index=False)
    seen = log.responses[~log.responses["item_id"].isin(new)]
    declare(tmp_path, seen, items="items.csv", test_length=10, pretest_items=2, learn_from_sittings=True)
    run_steps(tmp_path)
    first = load_release(tmp_path / "output/exam")
    assert set(new).isdisjoint(first.item_ids)

    def sit(path, reply, ability, most=99):
        while (items := waiting(reply)) and (most := most - 1) >= 0:
            chance = expit(truth["discrimination"][items[0]] * (ability - truth["difficulty"][items[0]]))
            reply = client.post(path, json=results({items[0]: rng.random() < chance}, reply["sessionState"])).json()
        return path, reply, ability

    def begin():
        reply = client.post(sessions).json()
        return f"{sessions}/{reply['sessionIdentifier']}/results", reply, rng.normal()

    def release_of(sitting):
        return sitting[1]["assessmentResult"]["testResult"]["identifier"][:4]

    defs, instance, cursor = dataset_definitions(tmp_path), dg.DagsterInstance.ephemeral(), None

    def sensor_asks():
        nonlocal cursor
        for _ in range(2):
            tick = defs.resolve_sensor_def("exam_files").evaluate_tick(
                dg.build_sensor_context(instance, cursor, definitions=defs)
            )
            cursor = tick.cursor
        return bool(tick.run_requests)

    with serving(tmp_path) as server:
        sessions = new_section(client := server.client())
        assert not sensor_asks()
        for _ in range(500):
            sit(*begin())
        under_way = sit(*begin(), most=4)
        watched = defs.resolve_job_def("exam_job").execute_in_process(
            asset_selection=[dg.AssetKey(["exam", "live_test"])]
        )
        assert watched.get_asset_materialization_events()[0].materialization.metadata["Sittings finished"].value == 500
        assert [check.passed for check in watched.get_asset_check_evaluations()] == [True] * 3
        assert sensor_asks()
        assert defs.resolve_job_def("exam_job").execute_in_process(instance=instance).success
        assert set(new) <= set(load_release(tmp_path / "output/exam").item_ids)
        assert pd.read_parquet(tmp_path / "output/exam/responses.parquet")["student_id"].nunique() == 1100
        assert (release_of(sit(*under_way)), release_of(sit(*begin()))) == ("0001", "0002")
    assert CREDENTIALS["UATS_CLIENT_SECRET"] not in (tmp_path / "served.log").read_text()


def test_no_acknowledged_answer_is_lost_or_counted_twice(project):
    with serving(project) as server:
        survives_kills([server], Database(project, "exam", None))


def test_schemathesis_finds_no_server_error(project):
    with serving(project) as server:
        sessions = new_section(client := server.client())
        section, session = sessions.split("/")[-2], client.post(sessions).json()["sessionIdentifier"]
        # Real identifiers, so that the generated bodies reach a sitting.
        (project / "schemathesis.toml").write_text(f'[parameters]\nsection = "{section}"\nsession = "{session}"\n')
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
            "--seed",
            "0",
            "-n",
            "60",
        ]
        command += ["--checks", "not_a_server_error", "-H", f"Authorization: {client.headers['Authorization']}"]
        for methods in ("--exclude-method", "--include-method"):
            found = subprocess.run([*command, methods, "DELETE"], cwd=project, capture_output=True, text=True)
            assert found.returncode == 0, found.stdout
