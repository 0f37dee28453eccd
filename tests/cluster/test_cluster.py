import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

import dagster as dg
import psutil

from tests.cluster.conftest import kill_family
from tests.helpers import declare, run_steps, stored_bytes, uats, wait_for
from uats_pipeline import load_release
from uats_pipeline.files import location


def test_two_workers_give_the_local_results_though_one_is_killed_and_no_secret_is_kept(
    services, small_log, tmp_path, monkeypatch
):
    environment, secret = services
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    declare(
        tmp_path, small_log, selectors=["fisher", "uats"], uats={"max_epochs": 40, "patience": 40}, mst={"designs": []}
    )
    run_steps(tmp_path)
    cluster = tmp_path / "resources/cluster.yaml"
    cluster.write_text(cluster.read_text().replace("threads: 2", "threads: 1").replace("1800", "20"))

    with ExitStack() as stack:
        printed = stack.enter_context((tmp_path / "printed.txt").open("w"))

        def start(*arguments):
            command = [sys.executable, "-m", "uats_pipeline", *arguments]
            process = psutil.Popen(command, cwd=tmp_path, stdout=printed, stderr=subprocess.STDOUT)
            stack.callback(kill_family, process)
            return process

        def times_started():
            return Counter(
                event.step_key
                for run in instance.get_runs()
                for event in instance.all_logs(run.run_id, dg.DagsterEventType.STEP_START)
            )

        cpu = start("worker", "--queue", "cpu")
        run = start("run", "exam", "--resources", "cluster")
        wait_for(lambda: "rows read" in (tmp_path / "printed.txt").read_text() or run.poll(), 120)
        instance = stack.enter_context(dg.DagsterInstance.from_config(str(tmp_path / ".dagster/cluster")))

        wait_for(lambda: times_started()["exam__stopping__simulated"] or run.poll(), 120)
        for step_process in cpu.children():
            step_process.kill()
        interrupted = "exam__2pl__fold_0__uats_training"
        assert not times_started()[interrupted]
        gpu = start("worker", "--queue", "gpu")
        wait_for(lambda: times_started()[interrupted], 120)
        kill_family(gpu)
        # A worker looks for overdue steps when it starts.
        psutil.wait_procs([run], timeout=20)
        start("worker", "--queue", "gpu")
        assert run.wait(400) == 0, (tmp_path / "printed.txt").read_text()

        assert times_started()["exam__stopping__simulated"] == times_started()[interrupted] == 2
        (record,) = instance.get_runs()
        history = [record, *instance.all_logs(record.run_id), instance.get_job_snapshot(record.job_snapshot_id)]
        assert secret not in "".join(map(dg.serialize_value, history)) + (tmp_path / "printed.txt").read_text()

    local, remote = stored_bytes(tmp_path / "output/exam"), location("s3://uats/output/exam")
    assert {name: (remote / name).read_bytes() for name in local} == local
    assert load_release(str(remote)).start().next_items()
    assert "current" in uats("releases", "exam", "--resources", "cluster", cwd=tmp_path).stdout
    assert "nothing was recomputed" in uats("run", "exam", "--resources", "cluster", cwd=tmp_path).stdout
