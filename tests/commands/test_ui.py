"""The Dagster UI, driven in headless Chromium."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from tests.helpers import CHECKOUT, declare, free_port, uats, wait_for
from uats_pipeline.commands.report_server import serving_reports

BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


def graphql(url, query):
    return requests.post(f"{url}/graphql", json={"query": query}, timeout=60).json()["data"]


@contextmanager
def started(command, folder):
    """A server in the background, with SIGINT ignored as in a shell's background job. SIGTERM must stop it."""
    port = free_port()
    is_ours = "uats_pipeline" in command
    server = psutil.Popen(
        [sys.executable, "-m", *command, "--port", str(port)],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if name != "DAGSTER_HOME"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN if is_ours else signal.SIG_DFL),
        stdout=subprocess.DEVNULL,
    )
    url = f"http://127.0.0.1:{port}"
    try:
        wait_for(lambda: graphql(url, "{assetNodes{id}}")["assetNodes"], 120)
        yield url, server
    finally:
        family = [server, *server.children(recursive=True)]
        server.terminate()
        _, survivors = psutil.wait_procs(family, timeout=60)
        survivors = [process for process in survivors if process.status() != psutil.STATUS_ZOMBIE]
        for process in survivors:
            process.kill()
    assert not survivors
    assert server.wait() == 0


def test_materialize_the_demo_in_the_browser_and_open_its_report(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    uats("init", cwd=tmp_path)
    with (tmp_path / "assets/demo.yaml").open("a") as demo:
        demo.write("folds: 1\nuats: {max_epochs: 1}\ntestlets: {max_epochs: 1}\nmirt: {dimensions: 2}\n")

    with started(["uats_pipeline", "ui"], tmp_path) as (url, server), sync_playwright() as playwright:
        listening = [
            link.laddr.ip
            for process in [server, *server.children(recursive=True)]
            for link in process.net_connections()
            if link.status == "LISTEN"
        ]
        assert set(listening) == {"127.0.0.1"}
        page = playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS).new_page()
        page.route(lambda address: "127.0.0.1" not in address, lambda route: route.abort())
        page.set_default_timeout(90_000)
        page.goto(f"{url}/locations/uats_pipeline/jobs/demo_job")
        page.add_locator_handler(page.get_by_role("button", name="Skip"), lambda button: button.click())
        page.get_by_role("button", name="Materialize all").click()

        def ending():
            page.wait_for_timeout(200)  # The page's requests are routed only while Playwright runs.
            runs = graphql(url, "{runsOrError{...on Runs{results{status}}}}")["runsOrError"]["results"]
            return [run["status"] for run in runs if run["status"] in ("SUCCESS", "FAILURE")]

        assert wait_for(ending, 400) == ["SUCCESS"]
        page.goto(f"{url}/assets/demo/evaluation_report")
        with page.expect_popup() as opened:
            page.get_by_role("link", name="demo/evaluation.html").first.click()
        expect(opened.value.locator(".headline")).to_contain_text("recommended test")
        expect(opened.value.get_by_text("This data is simulated")).to_be_visible()
        assert opened.value.locator("figure svg").count() > 10
    assert (tmp_path / ".dagster/history/runs.db").exists()


def test_dagster_dev_loads_the_checkouts_project(tmp_path):
    for name in ("assets", "resources"):
        shutil.copytree(CHECKOUT / name, tmp_path / name)
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(CHECKOUT / name, tmp_path)
    with started(["dagster", "dev"], tmp_path) as (url, _):
        groups = {node["groupName"] for node in graphql(url, "{assetNodes{groupName}}")["assetNodes"]}
    assert groups == {"demo", "assistments", "nips_edu", "exam"}


def test_the_report_server_serves_pages_and_no_student_data(write, tmp_path):
    write("exam/evaluation.html", "<p>page")
    write("exam/responses.parquet", "answers")
    with serving_reports(tmp_path, 0) as url:
        assert requests.get(f"{url}/exam/evaluation.html", timeout=5).text == "<p>page"
        for path, headers in [
            ("exam/responses.parquet", {}),
            ("exam/", {}),
            ("exam/evaluation.html", {"Host": "other"}),
        ]:
            assert requests.get(f"{url}/{path}", headers=headers, timeout=5).status_code == 404


def test_under_the_real_daemon_a_tick_runs_skips_and_runs_again_after_the_data_changed(tmp_path, small_log):
    """Whichever of the sensor and the schedule ticks first makes each run, and the other must then make none."""
    quick = {"selectors": "fisher", "mst": {"designs": []}}
    declare(tmp_path, small_log, **quick, watch=True, watch_interval_s=1, schedule="* * * * *")
    with started(["uats_pipeline", "ui"], tmp_path) as (url, _):

        def ticks(name):
            where = f'{{repositoryName:"__repository__",repositoryLocationName:"uats_pipeline",name:"{name}"}}'
            fields = "{...on InstigationState{ticks{skipReason}}}"
            found = graphql(url, f"{{instigationStateOrError(instigationSelector:{where}){fields}}}")
            return [tick["skipReason"] or "" for tick in found["instigationStateOrError"].get("ticks", [])]

        def statuses():
            return [
                run["status"]
                for run in graphql(url, "{runsOrError{...on Runs{results{status}}}}")["runsOrError"]["results"]
            ]

        wait_for(lambda: statuses() == ["SUCCESS"], 180)
        wait_for(lambda: any("are unchanged" in reason for reason in ticks("exam_schedule")), 90)
        assert "The files have not changed." in ticks("exam_files")
        assert statuses() == ["SUCCESS"]
        small_log.responses[40:].to_csv(tmp_path / "log.csv", index=False)
        wait_for(lambda: statuses() == ["SUCCESS"] * 2, 180)
    assert len(list(tmp_path.glob("output/exam/releases/0*"))) == 2
