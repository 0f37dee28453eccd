import re

import dagster as dg
import pytest

from tests.helpers import CHECKOUT, declare, uats
from uats_pipeline import UatsError, dataset_definitions
from uats_pipeline.defs.build import project_definitions
from uats_pipeline.defs.naming import QUIET
from uats_pipeline.project.folder import Project


def load(folder):
    return project_definitions(Project(folder), Project(folder).resources("local"))


def versions(folder):
    return {spec.key.path[-1]: spec.code_version for spec in load(folder).resolve_all_asset_specs()}


EVALUATION, STOPPING, RELEASE = (
    "metrics evaluation_report release_report",
    "stopping_rules stopping_report",
    "release_bank release live_test",
)


@pytest.mark.parametrize(
    ("change", "stale"),
    [
        ({"schedule": "0 3 * * 1"}, ""),
        ({"description": "Spring"}, EVALUATION),
        ({"pretest_items": 2}, f"{EVALUATION} {RELEASE}"),
        ({"stopping": {"rule": "confidence"}}, f"{EVALUATION} {STOPPING} {RELEASE}"),
        ({"mst": {"routing": "number_correct"}}, f"multistage {EVALUATION} {RELEASE}"),
        ({"uats": {"max_epochs": 3}}, f"training replays {EVALUATION} {STOPPING} {RELEASE}"),
    ],
)
def test_a_setting_marks_the_assets_that_it_can_change_and_no_others(tmp_path, small_log, change, stale):
    declare(tmp_path, small_log)
    before = versions(tmp_path)
    declare(tmp_path, **change)
    assert {name for name, version in versions(tmp_path).items() if version != before[name]} == set(stale.split())


def test_new_answers_mark_every_asset_and_a_file_that_was_only_saved_again_marks_none(tmp_path, small_log):
    declare(tmp_path, small_log)
    before = versions(tmp_path)
    declare(tmp_path, small_log)
    assert versions(tmp_path) == before
    declare(tmp_path, small_log.responses[1:])
    assert [name for name, version in versions(tmp_path).items() if version == before[name]] == ["source"]


@pytest.mark.parametrize(
    ("file", "text", "job", "message"),
    [
        ("typo.yaml", "{source: a, fold: 2}", "typo_job", "Did you mean 'folds'"),
        ("exam copy.yaml", "source: a", "exam_copy_job", "cannot name a dataset"),
        ("tabs.yaml", "a:\n\tb: 1", "tabs_job", "Indent with spaces"),
        ("weekly.yaml", "{source: a, schedule: at noon}", "weekly_job", "five cron fields"),
        ("my-exam.yaml", "source: a", "my_exam__job", "have one name"),
    ],
)
def test_a_broken_file_fails_its_own_job_and_no_other(tmp_path, write, file, text, job, message):
    declare(tmp_path, schedule="0 3 * * 1")
    write("assets/my_exam.yaml", "source: a")
    write(f"assets/{file}", text)
    defs = load(tmp_path)
    assert {each.name for each in defs.jobs} == {"exam_job", "my_exam_job", job}
    assert [schedule.name for schedule in defs.schedules] == ["exam_schedule"]
    (failure,) = defs.resolve_job_def(job).execute_in_process(QUIET, raise_on_error=False).get_step_failure_events()
    assert message in failure.step_failure_data.error.message


def test_a_bare_run_goes_on_past_a_broken_file(tmp_path, small_log, write):
    declare(tmp_path, small_log)
    write("assets/a copy.yaml", "source: a")
    result = uats("run", "--until", "responses", cwd=tmp_path)
    assert (result.returncode, "'a copy' cannot name" in result.stderr) == (1, True)
    assert (tmp_path / "output/exam/responses.parquet").exists()


def test_the_documented_call_adds_a_dataset_to_another_teams_definitions(tmp_path, small_log, monkeypatch):
    declare(tmp_path / "exams", small_log)
    (tmp_path / "exams/assets/exam.yaml").rename(tmp_path / "exams/assets/spring.yaml")
    monkeypatch.chdir(tmp_path)
    (example,), names = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/dagster.md").read_text(), re.DOTALL), {}
    exec(example, names)
    theirs = dg.Definitions(resources={"storage": "theirs"}, executor=dg.in_process_executor)
    (tmp_path / "exams/assets/autumn.yaml").write_text("source: log.csv")
    defs = dg.Definitions.merge(names["defs"], theirs, dataset_definitions("exams", "autumn"))
    dg.Definitions.validate_loadable(defs)
    job = defs.resolve_job_def("spring_job")
    assert job.execute_in_process(QUIET, asset_selection=[dg.AssetKey(["spring", "responses"])]).success
    assert (tmp_path / "exams/output/spring/responses.parquet").exists()
    with pytest.raises(UatsError, match="Did you mean 'spring'"):
        dataset_definitions("exams", "sprung")


def test_no_private_name_of_dagsters_is_imported():
    source = "".join(path.read_text() for path in (CHECKOUT / "uats_pipeline").rglob("*.py"))
    assert re.findall(r"\b(?:dagster\w*|dg)(?:\.\w+)*\._[a-z]\w*", source) == []
