import shutil
import signal
import time
from collections import Counter

import dagster as dg
import psutil
import pytest
import redis

from tests.cluster.conftest import HOST, kill_family
from tests.delivery import serving, survives_kills
from tests.helpers import CHECKOUT, declare, run_steps, stored_bytes, uats, wait_for
from uats_pipeline import load_release
from uats_pipeline.base.files import location
from uats_pipeline.defs.build import project_definitions
from uats_pipeline.defs.instance import open_instance
from uats_pipeline.project.folder import Project
from uats_pipeline.serving.database import Database

ON_CLUSTER = ("--resources", "cluster")
STATUS = dg.DagsterRunStatus


@pytest.fixture
def instance(cluster, services, tmp_path, monkeypatch):
    """The cluster's history, emptied along with its queues."""
    monkeypatch.setenv("DAGSTER_HOME", "")
    project = Project(tmp_path)
    project.create(with_demo=False)
    redis.Redis.from_url(services[0]["UATS_REDIS_URL"]).flushall()
    with open_instance(project, project.resources("cluster")) as instance:
        instance.wipe()
        yield instance


def times_started(instance):
    return Counter(
        event.step_key
        for run in instance.get_runs()
        for event in instance.all_logs(run.run_id, dg.DagsterEventType.STEP_START)
    )


def store_locally(folder):
    (folder / "resources/cluster.yaml").write_text("{compute: {threads: 1}, celery: {}}")


def test_two_workers_give_the_local_results_though_one_is_killed_and_no_secret_is_kept(
    cluster, instance, services, small_log, tmp_path
):
    responses, printed = small_log.responses.copy(), tmp_path / "printed.txt"
    responses.loc[responses["item_id"] == "q01", "correct"] ^= 1
    declare(
        tmp_path, responses, selectors=["fisher", "uats"], uats={"max_epochs": 40, "patience": 40}, mst={"designs": []}
    )
    run_steps(tmp_path)
    settings = tmp_path / "resources/cluster.yaml"
    settings.write_text(settings.read_text().replace("threads: 2", "threads: 1").replace("1800", "20"))

    cpu = cluster("worker", "--queue", "cpu", "--steps", "3")
    run = cluster("run", "exam", *ON_CLUSTER)
    wait_for(lambda: times_started(instance)["exam__mastery.simulated_mastery"] or run.poll(), 240)
    for step_process in cpu.children():
        step_process.kill()
    interrupted = "exam__training.training[2pl_fold_0_uats_training]"
    assert not times_started(instance)[interrupted]
    gpu = cluster("worker", "--queue", "gpu")
    wait_for(lambda: times_started(instance)[interrupted], 120)
    kill_family(gpu)
    # A worker looks for overdue steps when it starts.
    psutil.wait_procs([run], timeout=20)
    cluster("worker", "--queue", "gpu")
    assert run.wait(400) == 0, printed.read_text()

    assert times_started(instance)["exam__mastery.simulated_mastery"] == times_started(instance)[interrupted] == 2
    assert any("Warning:" in line and "miskeyed" in line for line in printed.read_text().splitlines())
    (record,) = instance.get_runs()
    history = [record, *instance.all_logs(record.run_id), instance.get_job_snapshot(record.job_snapshot_id)]
    assert services[1] not in "".join(map(dg.serialize_value, history)) + printed.read_text()

    local, remote = stored_bytes(tmp_path / "output/exam"), location("s3://uats/output/exam")
    assert {name: (remote / name).read_bytes() for name in local} == local
    assert load_release(str(remote)).start().next_items()
    assert "current" in uats("releases", "exam", *ON_CLUSTER, cwd=tmp_path).stdout
    assert "nothing was recomputed" in uats("run", "exam", *ON_CLUSTER, cwd=tmp_path).stdout


def test_a_waiting_run_stops_on_a_signal_and_a_later_worker_drops_its_step(
    cluster, instance, services, small_log, tmp_path
):
    declare(tmp_path, small_log)
    store_locally(tmp_path)
    queue = redis.Redis.from_url(services[0]["UATS_REDIS_URL"])

    def waiting():
        return sum(map(queue.llen, queue.keys("dagster*")))

    for earlier, stop in enumerate([signal.SIGINT, signal.SIGTERM]):
        run = cluster("run", "exam", "--until", "responses", *ON_CLUSTER)
        wait_for(lambda earlier=earlier: waiting() > earlier, 120)
        run.send_signal(stop)
        assert run.wait(30) == 130
    assert [run.is_finished for run in instance.get_runs()] == [True, True]
    cluster("worker")
    wait_for(lambda: not waiting() and not queue.hlen("unacked"), 120)
    assert not times_started(instance)
    assert not (tmp_path / "output").exists()


def test_a_step_that_always_dies_ends_the_run_after_three_starts(cluster, instance, small_log, write, tmp_path):
    declare(tmp_path, small_log)
    store_locally(tmp_path)
    # A worker's processes die as they would for lack of memory. The steps still to come must not be waited for.
    write(
        "dying.py",
        "import os, uats_pipeline.cli, uats_pipeline.project.steps.banks as banks\n"
        "banks.review_bank = lambda *_: os.kill(os.getpid(), 9)\n"
        "uats_pipeline.cli.main()",
    )
    cluster("worker", "--steps", "2", module="dying")
    assert cluster("run", "exam", *ON_CLUSTER).wait(120) == 1
    assert "was started 3 times and never ended" in (tmp_path / "printed.txt").read_text()
    assert max(times_started(instance).values()) == 3
    assert instance.get_runs()[0].status == STATUS.FAILURE


def test_a_failed_check_blocks_what_follows(cluster, instance, small_log, tmp_path):
    declare(tmp_path, small_log.responses[:400], folds=20)
    store_locally(tmp_path)
    cluster("worker", "--steps", "2")
    assert cluster("run", "exam", *ON_CLUSTER).wait(120) == 1
    assert "too few to fill every fold" in (tmp_path / "printed.txt").read_text()
    (event,) = instance.all_logs(instance.get_runs()[0].run_id, dg.DagsterEventType.STEP_FAILURE)
    assert event.step_key == "exam__folds.folds"
    checks = instance.all_logs(event.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    failed = [each.dagster_event.event_specific_data for each in checks]
    assert [check.check_name for check in failed if not check.passed] == ["every_role_has_students"]
    started = {key.partition(".")[0].removeprefix("exam__") for key in times_started(instance)}
    assert started == {"responses", "bank_review", "item_banks", "folds"}


def test_the_schedule_waits_for_a_living_leader_and_not_for_a_killed_one(
    cluster, instance, small_log, tmp_path, monkeypatch
):
    declare(tmp_path, small_log, schedule="0 3 * * 1")
    store_locally(tmp_path)
    (schedule,) = project_definitions(Project(tmp_path), Project(tmp_path).resources("cluster")).schedules

    def tick(moment):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: moment)
            return schedule.evaluate_tick(dg.build_schedule_context(instance))

    leader = cluster("run", "exam", "--until", "responses", *ON_CLUSTER)
    (record,) = wait_for(lambda: instance.get_run_records(dg.RunsFilter(statuses=[STATUS.STARTED])), 120)
    # No worker takes its step, so only its heartbeat can show that it lived after it started.
    key = f"uats/heartbeat/{record.dagster_run.run_id}"
    wait_for(lambda: float(instance.run_storage.get_cursor_values({key}).get(key, 0)) > record.start_time + 5, 60)
    kill_family(leader)
    assert "in progress" in tick(record.start_time + 123).skip_message
    assert tick(time.time() + 123).run_requests
    assert instance.get_runs()[0].status == STATUS.FAILURE


def test_redis_over_tls_needs_a_trusted_certificate_for_its_own_name(
    cluster, instance, tls_redis, small_log, tmp_path, monkeypatch
):
    (port, certificate), arguments = tls_redis, ("run", "exam", "--until", "responses", *ON_CLUSTER)
    declare(tmp_path, small_log)
    store_locally(tmp_path)
    for url, command in [
        (f"rediss://{HOST}:{port}/0", arguments),
        (f"rediss://localhost:{port}/0?ssl_ca_certs={certificate}", ["worker"]),
    ]:
        monkeypatch.setenv("UATS_REDIS_URL", url)
        (message,) = uats(*command, cwd=tmp_path).stderr.splitlines()
        assert "certificate verify failed" in message
    monkeypatch.setenv("UATS_REDIS_URL", f"rediss://{HOST}:{port}/0?ssl_ca_certs={certificate}")
    cluster("worker")
    assert cluster(*arguments).wait(120) == 0
    assert "insecure" not in (tmp_path / "printed.txt").read_text()


@pytest.mark.slow
def test_two_servers_on_one_postgres_lose_no_answer_and_count_none_twice(cluster, tmp_path):
    declare(tmp_path, sittings_database_from="UATS_POSTGRES_URL")
    shutil.copytree(CHECKOUT / "tests/fixtures/format_3/releases", tmp_path / "output/exam/releases")
    with serving(tmp_path) as first, serving(tmp_path) as second:
        survives_kills([first, second], Database(tmp_path, "exam", "UATS_POSTGRES_URL"))
