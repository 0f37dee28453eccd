import shutil

import pandas as pd
import pytest

from tests.helpers import CHECKOUT, stored_bytes, uats


def test_a_file_becomes_a_dataset_with_the_documented_tables(finished_project):
    folder, printed = finished_project
    output = folder / "output/answers"
    for expected in (
        "assets/answers.yaml",
        "12,000 rows read = 12,000 kept",
        "long log, utf-8",
        "is an adaptive test that asks 6 of 39 live items",
        "miskeyed",
    ):
        assert expected in printed
    assert "output/answers/evaluation.html" in printed
    assert "STEP_START" not in printed
    assert len(printed.splitlines()) < 35
    assert {"student_id", "item_id", "correct", "response_time_s"} <= set(pd.read_parquet(output / "responses.parquet"))
    assert {"item_id", "skills"} <= set(pd.read_parquet(output / "items.parquet"))
    assert len(pd.read_parquet(output / "folds.parquet").drop_duplicates(["fold", "student_id"])) == 2 * 300
    modules = pd.read_parquet(output / "mst_modules.parquet")
    assert modules.groupby(["design", "fold", "stage", "module"])["item_id"].nunique().tolist() == [2] * 14
    metrics = pd.read_parquet(output / "metrics.parquet")
    assert len(metrics) == len(metrics.drop_duplicates(["model", "selector", "fold", "questions"])) == 2 * 3 * 2 * 7
    assert metrics[["accuracy", "auc"]].stack().between(0.5, 1).all()


def test_report_rebuilds_the_same_bytes_without_the_source(finished_project, tmp_path):
    shutil.copytree(finished_project[0], tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.csv", "*.html"))
    assert uats("report", "answers", cwd=tmp_path).returncode == 0
    for page in ("output/answers/evaluation.html", "output/answers/stopping.html"):
        assert (tmp_path / page).read_bytes() == (finished_project[0] / page).read_bytes()


@pytest.mark.slow
def test_parallel_steps_give_the_same_bytes(finished_project, tmp_path):
    """The second fold is kept, since it runs the same code as the first."""
    left_out = shutil.ignore_patterns("fold_0*", "releases", "release", "metrics.*", "*_report.json", ".dagster")
    shutil.copytree(finished_project[0], tmp_path, dirs_exist_ok=True, ignore=left_out)
    (tmp_path / "resources/wide.yaml").write_text("compute: {parallel_steps: 2, threads: 1, device: cpu}")
    result = uats("run", "answers", "--resources", "wide", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "DEBUG" not in result.stderr
    assert stored_bytes(tmp_path / "output") == stored_bytes(finished_project[0] / "output")


def test_an_unchanged_rerun_touches_nothing(finished_project, tmp_path):
    shutil.copytree(finished_project[0], tmp_path, dirs_exist_ok=True)
    (tmp_path / "answers.csv").touch()
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "output").rglob("*")}
    result = uats("run", "answers", cwd=tmp_path)
    assert "nothing was recomputed" in result.stdout
    assert "is an adaptive test that asks" in result.stdout
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "output").rglob("*")} == before


def test_results_stored_by_version_0_1_0_still_give_their_report(tmp_path):
    """The fixture is of simulated students."""
    uats("init", cwd=tmp_path)
    shutil.copytree(CHECKOUT / "tests/fixtures/results_0_1_0", tmp_path / "output/demo")
    assert uats("report", "demo", cwd=tmp_path).returncode == 0
    assert "Results" in (tmp_path / "output/demo/evaluation.html").read_text()
    assert "flagged for review" in (tmp_path / "output/demo/bank.html").read_text()


def test_a_bare_run_does_what_it_can_and_says_how_to_get_the_rest(tmp_path):
    shutil.copytree(CHECKOUT / "assets", tmp_path / "assets")
    result = uats("run", "--until", "responses", cwd=tmp_path)
    assert result.returncode == 0
    assert "sites.google.com/site/assistmentsdata" in result.stdout
    assert [path.name for path in (tmp_path / "output").iterdir()] == ["demo"]
    assert not (tmp_path / "output/demo/folds.parquet").exists()
    named = uats("run", "nips_edu", cwd=tmp_path)
    assert (named.returncode, "data.zip" in named.stderr) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "gone.csv"], "'gone.csv' is not a data file"),
        (["run", "log.csv", "--until", "responses"], "row 3, column 'correct': '9'"),
        (["run", "log.csv", "--set", "fold=2"], "Did you mean 'folds'"),
        (["run", "log.csv", "--set", "folds"], "KEY=VALUE"),
        (["run", "log.csv", "--resources", "locale"], "Did you mean 'local'"),
        (["run", "log.csv", "--set", "models=neuralcdm", "--set", "selectors=kl"], "kl cannot run on"),
        (["run", "log.csv", "--resources", "cluster"], "UATS_REDIS_URL"),
        (["report", "log"], "Run uats init"),
    ],
)
def test_a_failure_is_one_plain_line_and_declares_nothing(write, tmp_path, arguments, message):
    write("log.csv", "student,item,correct\na,q,1\nb,q,9\n")
    result = uats(*arguments, cwd=tmp_path)
    assert result.returncode == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "assets/log.yaml").exists()


def test_init_overwrites_nothing(write, tmp_path):
    mine = write("project/resources/local.yaml", "compute: {device: cpu}\n")
    assert uats("init", "project", cwd=tmp_path).returncode == 0
    assert mine.read_text() == "compute: {device: cpu}\n"
    assert (tmp_path / "project/assets/demo.yaml").exists()
