"""The Dagster UI, driven in headless Chromium."""

import os
import re
import shutil
import signal
import sys
from contextlib import contextmanager

import psutil
import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from tests.helpers import BROWSER_FLAGS, CHECKOUT, STUDY, declare, free_port, run_steps, uats, wait_for
from uats_pipeline.commands.report_server import serving_reports
from uats_pipeline.project.plan import stages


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
        stdout=(printed := (folder / "printed.txt").open("w")),
    )
    printed.close()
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


@contextmanager
def browser_page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.route(lambda address: "127.0.0.1" not in address, lambda route: route.abort())
        page.set_default_timeout(90_000)
        expect.set_options(timeout=60_000)
        page.add_locator_handler(page.get_by_role("button", name="Skip"), lambda button: button.click())
        yield page


def statuses(url):
    return [
        run["status"] for run in graphql(url, "{runsOrError{...on Runs{results{status}}}}")["runsOrError"]["results"]
    ]


def run_by_clicking(page, url, button):
    earlier = len(statuses(url))
    button.click()

    def ending():
        page.wait_for_timeout(200)  # The page's requests are routed only while Playwright runs.
        found = statuses(url)
        return len(found) > earlier and found[0] in ("SUCCESS", "FAILURE") and found[0]

    return wait_for(ending, 400)


def stale(url):
    nodes = graphql(url, "{assetNodes{assetKey{path} staleStatus}}").get("assetNodes", [])
    return {node["assetKey"]["path"][-1] for node in nodes if node["staleStatus"] == "STALE"}


def metadata_row(page, label):
    return page.get_by_role("row").filter(has=page.get_by_text(label, exact=True))


@pytest.mark.slow
def test_a_day_in_the_browser_beside_a_broken_dataset(tmp_path, write):
    """One story, because starting the UI takes longer than any part of it."""
    declare(tmp_path)
    (tmp_path / "assets/exam.yaml").unlink()
    simulated = "simulate: {students: 300, items: 40, responses_per_student: 30}\n"
    demo = write("assets/demo.yaml", f"{simulated}folds: 1\nmodels: 2pl\nselectors: fisher\nmst: {{designs: []}}\n")
    run_steps(tmp_path, "demo", [STUDY])
    write("assets/typo.yaml", "{source: a, fold: 2}")
    write("assets/demo copy.yaml", demo.read_text())

    with started(["uats_pipeline", "ui"], tmp_path) as (url, server), browser_page() as page:
        listening = [
            link.laddr.ip
            for process in [server, *server.children(recursive=True)]
            for link in process.net_connections()
            if link.status == "LISTEN"
        ]
        assert set(listening) == {"127.0.0.1"}
        page.goto(f"{url}/assets/typo/settings_error")
        expect(page.get_by_text("Did you mean 'folds'?").first).to_be_visible()

        (graph,) = re.findall(r"demo: (http\S+)", (tmp_path / "printed.txt").read_text())
        page.goto(graph)
        for name in ("source", *(stage.name for stage in stages())):
            expect(shown := page.get_by_text(name, exact=True)).to_be_in_viewport(ratio=1)
            assert shown.bounding_box()["height"] >= 12
        everything = page.get_by_role("button", name="Materialize all")
        assert run_by_clicking(page, url, everything) == "SUCCESS"
        assert not stale(url)
        page.goto(f"{url}/assets/demo/evaluation_report")
        with page.expect_popup() as opened:
            page.get_by_role("link", name="demo/evaluation.html").first.click()
        expect(opened.value.locator(".headline")).to_contain_text("test")
        expect(opened.value.get_by_text("This data is simulated")).to_be_visible()
        assert opened.value.locator("figure svg").count() > 5

        demo.write_text(demo.read_text() + "mastery: {cut: 0.6}\n")
        expected = {
            "mastery",
            "metrics",
            "evaluation_report",
            "stopping_rules",
            "stopping_report",
            "release_bank",
            "release",
            "release_report",
            "live_test",
        }
        assert wait_for(lambda: stale(url), 120) == expected
        page.goto(graph)
        everything.locator("xpath=following::button[1]").click()
        page.get_by_text("Materialize unsynced").click()
        assert run_by_clicking(page, url, page.get_by_role("button", name="Materialize 9 assets")) == "SUCCESS"
        assert not stale(url)

        first, second = sorted(path.name for path in tmp_path.glob("output/demo/releases/0*"))
        assert first in uats("rollback", "demo", cwd=tmp_path).stdout
        page.goto(f"{url}/assets/demo/release")
        expect(metadata_row(page, "Current release")).to_contain_text(second)
        assert run_by_clicking(page, url, page.get_by_role("button", name="Materialize").first) == "SUCCESS"
        page.reload()
        expect(metadata_row(page, "Current release")).to_contain_text(first)
        expect(metadata_row(page, "Newest release")).to_contain_text(second)
    assert (tmp_path / ".dagster/history/runs.db").exists()


@pytest.mark.slow
def test_under_dagster_dev_a_run_follows_settings_that_were_not_reloaded_and_says_to_reload(tmp_path, small_log):
    for name in ("assets", "resources"):
        shutil.copytree(CHECKOUT / name, tmp_path / name)
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(CHECKOUT / name, tmp_path)
    declare(tmp_path, small_log, selectors=["random", "fisher"])
    run_steps(tmp_path, only=["responses", "folds", "2pl/fold_0/bank"])
    with started(["dagster", "dev"], tmp_path) as (url, _):
        groups = {node["groupName"] for node in graphql(url, "{assetNodes{groupName}}")["assetNodes"]}
        assert groups == {"demo", "assistments", "nips_edu", "exam"}
        declare(tmp_path, selectors="fisher")
        where = 'repositoryLocationName:"uats_pipeline",repositoryName:"__repository__",jobName:"exam_job"'
        selector = f'{{{where},assetSelection:[{{path:["exam","replays"]}}]}}'
        graphql(url, f"mutation{{launchRun(executionParams:{{selector:{selector}}}){{__typename}}}}")
        assert wait_for(lambda: {"SUCCESS", "FAILURE"} & set(statuses(url)), 120) == {"SUCCESS"}
        nodes = graphql(url, "{assetNodes{assetMaterializations{metadataEntries{label}}}}")
    assert "Reload needed" in str(nodes)
    assert not (tmp_path / "output/exam/2pl/fold_0/random").exists()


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


@pytest.mark.slow
def test_under_the_real_daemon_a_tick_runs_skips_and_runs_again_after_the_data_changed(tmp_path, small_log):
    """Whichever of the sensor and the schedule ticks first makes each run, and the other must then make none."""
    quick = {"selectors": "fisher", "mst": {"designs": []}}
    declare(tmp_path, small_log, **quick, watch=True, watch_interval_s=1, schedule="* * * * *")
    run_steps(tmp_path, only=[STUDY])
    with started(["uats_pipeline", "ui"], tmp_path) as (url, _):

        def ticks(name):
            where = f'{{repositoryName:"__repository__",repositoryLocationName:"uats_pipeline",name:"{name}"}}'
            fields = "{...on InstigationState{ticks{skipReason}}}"
            found = graphql(url, f"{{instigationStateOrError(instigationSelector:{where}){fields}}}")
            return [tick["skipReason"] or "" for tick in found["instigationStateOrError"].get("ticks", [])]

        wait_for(lambda: statuses(url) == ["SUCCESS"], 180)
        wait_for(lambda: any("are unchanged" in reason for reason in ticks("exam_schedule")), 90)
        wait_for(lambda: "The files have not changed." in ticks("exam_files"), 90)
        assert statuses(url) == ["SUCCESS"]
        small_log.responses[40:].to_csv(tmp_path / "log.csv", index=False)
        wait_for(lambda: statuses(url) == ["SUCCESS"] * 2, 180)
    assert len(list(tmp_path.glob("output/exam/releases/0*"))) == 2
