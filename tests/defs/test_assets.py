import re
import subprocess
import sys

import dagster as dg
import pandas as pd
import pytest

from tests.helpers import CHECKOUT, QUICK_DATASET, STUDY, declare, run_steps
from uats_pipeline.defs.build import project_definitions
from uats_pipeline.defs.instance import open_instance
from uats_pipeline.defs.naming import QUIET
from uats_pipeline.project.folder import Project
from uats_pipeline.project.plan import stages
from uats_pipeline.project.settings.resources import ResourceSettings
from uats_pipeline.project.settings.yaml_files import write_yaml

QUICK = [f"{key}={value}" for key, value in (QUICK_DATASET | {"folds": 1}).items()]


@pytest.fixture
def materialize(tmp_path, small_log):
    declare(tmp_path, small_log)
    run_steps(tmp_path, only=[STUDY])
    project = Project(tmp_path)

    def run(*assignments, assets=None):
        values = {"source": "log.csv"}
        project.dataset("exam", [*QUICK, *assignments], values)
        write_yaml(tmp_path / "assets/exam.yaml", values)
        job = project_definitions(project, project.resources("local")).resolve_job_def("exam_job")
        keys = assets and [dg.AssetKey(["exam", name]) for name in assets]
        return job.execute_in_process(QUIET, asset_selection=keys, raise_on_error=False)

    return run


def failure_of(result):
    (event,) = result.get_step_failure_events()
    return event.step_failure_data.error.message


def failed_checks(result):
    return [check.check_name for check in result.get_asset_check_evaluations() if not check.passed]


def metadata_of(result):
    events = result.get_asset_materialization_events()
    return {event.asset_key.path[-1]: event.materialization.metadata for event in events}


def test_each_dataset_is_one_job_of_the_assets_that_the_manual_lists_and_only_training_holds_the_gpu():
    project = Project(CHECKOUT)
    defs = project_definitions(project, project.resources("local"))
    dg.Definitions.validate_loadable(defs)
    assert {job.name for job in defs.jobs} == {"demo_job", "assistments_job", "nips_edu_job", "exam_job"}
    specs = [spec for spec in defs.resolve_all_asset_specs() if spec.group_name == "demo"]
    assert len({spec.description for spec in specs}) == len(specs) <= 20
    table = (CHECKOUT / "docs/dagster.md").read_text().partition("| Asset |")[2].partition("\n\n")[0]
    assert sorted(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == sorted(spec.key.path[1] for spec in specs)
    pooled = {op.name.split("__")[-1] for op in defs.resolve_job_def("demo_job").graph.iterate_op_defs() if op.pool}
    assert pooled == {"training", "testlets", "released_cat", "released_testlets"}


def test_awkward_dataset_names_load(tmp_path, write):
    for name in ("class", "2024-spring", "input"):
        write(f"assets/{name}.yaml", "source: a")
    defs = project_definitions(Project(tmp_path), ResourceSettings())
    dg.Definitions.validate_loadable(defs)
    assert {job.name for job in defs.jobs} == {"class_dataset_job", "2024_spring_job", "input_dataset_job"}


@pytest.mark.slow
def test_every_model_runs_and_a_wiped_history_loses_no_metadata(materialize, small_log, tmp_path):
    small_log.items.to_parquet(tmp_path / "items.parquet")
    settings = "items=items.parquet", "models=1pl,3pl,mirt,neuralcdm", "selectors=uats", "uats.max_epochs=1"
    first, again = (metadata_of(materialize(*settings)) for _ in range(2))
    assert first.pop("live_test")["Sittings begun"].value == 0
    assert set(first) == {stage.name for stage in stages()}
    assert pd.read_parquet(tmp_path / "output/exam/metrics.parquet")["model"].nunique() == 4
    assert len(first["fold_banks"]["Fold bank"].records) == 4
    for name, metadata in first.items():
        assert (metadata.pop("reused").value, again[name].pop("reused").value) == (False, True)
        assert metadata | {"Steps computed": None} == again[name] | {"Steps computed": None}
        assert not [label for label in metadata if re.match("[a-z]", label) and not label.startswith("dagster/")]
        assert all(each.value == round(each.value, 4) for each in metadata.values() if isinstance(each.value, float))


def test_test_students_answers_change_nothing_that_is_fitted_or_chosen(materialize, mixed_log, tmp_path):
    mixed_log.responses.drop(columns="correct").to_csv(tmp_path / "log.csv", index=False)
    output = tmp_path / "output/exam"

    def fitted():
        assert materialize().success
        paths = [
            *output.glob("**/fold_0/*/weights.safetensors"),
            *output.glob("mst/*/fold_0/panels/*.parquet"),
            output / "stopping/mastery/priors.parquet",
            output / "recommended/fold_0/choice/candidates.parquet",
        ]
        return {path: path.read_bytes() for path in paths}, (output / "metrics.parquet").read_bytes()

    before, metrics_before = fitted()
    log = pd.read_csv(tmp_path / "log.csv")
    tested = pd.read_parquet(output / "folds.parquet").query("role == 'test'")["student_id"]
    # Half marks are new, and must not become a category of any bank.
    changed = log["max_score"] - log["score"].replace(2, 1.5)
    log["score"] = changed.where(log["student_id"].isin(tested), log["score"])
    log.to_csv(tmp_path / "log.csv", index=False)
    after, metrics_after = fitted()
    assert len(before) == 11
    assert after == before
    assert metrics_after != metrics_before


def test_a_failed_log_check_blocks_the_run_and_keeps_earlier_outputs(materialize, tmp_path):
    assert materialize(assets=["responses"]).success
    before = {path: path.read_bytes() for path in (tmp_path / "output").rglob("*") if path.is_file()}
    (tmp_path / "log.csv").write_text("student,item,correct\na,q,1\nb,q,maybe\n")
    result = materialize()
    assert failed_checks(result) == ["rows_are_readable"]
    assert not result.get_asset_materialization_events()
    assert {path: path.read_bytes() for path in (tmp_path / "output").rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("assignment", "check"),
    [("folds=20", "every_role_has_students"), ("calibration.max_iterations=1", "converged")],
)
def test_no_later_run_can_use_what_failed_a_check(materialize, small_log, tmp_path, assignment, check):
    if check == "every_role_has_students":
        small_log.responses[:400].to_csv(tmp_path / "log.csv", index=False)
    result = materialize(assignment, assets=["responses", "folds", "fold_banks", "training"])
    assert set(failed_checks(result)) == {check}
    assert not {"fold_banks", "training"} & set(metadata_of(result))
    assert "has not been run" in failure_of(materialize(assignment, assets=["training"]))


def test_assets_materialized_one_by_one_never_mix_old_and_new(materialize, tmp_path):
    assert materialize(assets=["responses", "folds", "fold_banks"]).success
    assert materialize("seed=1", assets=["folds"]).success
    assert "Materialize exam/fold_banks first" in failure_of(materialize("seed=1", assets=["training"]))
    pd.read_csv(tmp_path / "log.csv")[5:].to_csv(tmp_path / "log.csv", index=False)
    assert materialize(assets=["responses"]).success
    assert "folds was made from other" in failure_of(materialize("seed=1", assets=["fold_banks"]))


def test_the_steps_of_an_asset_are_reused_one_by_one(materialize):
    assert materialize("models=2pl", assets=["responses", "item_banks"]).success
    result = materialize("models=2pl,1pl", assets=["item_banks"])
    assert [event.step_key for event in result.get_step_success_events() if "[" in event.step_key] == [
        "exam__item_banks.bank[1pl_bank]"
    ]
    assert metadata_of(result)["item_banks"]["Steps computed"].value == "1 of 2"


def test_materializing_again_reuses_what_is_stored_and_still_reports_its_checks(materialize):
    for is_reused in (False, True):
        result = materialize(assets=["responses", "folds"])
        assert [
            event.materialization.metadata["reused"].value for event in result.get_asset_materialization_events()
        ] == [is_reused] * 2
        assert len(result.get_asset_check_evaluations()) == 5


@pytest.mark.slow
def test_a_schedule_runs_only_if_something_changed(tmp_path, small_log):
    def tick(**settings):
        declare(tmp_path, **{"schedule": "0 3 * * 1", "selectors": "fisher", "mst": {"designs": []}} | settings)
        (schedule,) = project_definitions(Project(tmp_path), Project(tmp_path).resources("local")).schedules
        with dg.instance_for_test() as instance:
            return schedule.evaluate_tick(dg.build_schedule_context(instance))

    assert "There is no data" in tick().skip_message
    small_log.responses.to_csv(tmp_path / "log.csv", index=False)
    assert tick().run_requests
    run_steps(tmp_path)
    assert "are unchanged" in tick(schedule="0 4 * * 2").skip_message
    assert tick(seed=1).run_requests
    small_log.responses[1:].to_csv(tmp_path / "log.csv", index=False)
    assert tick().run_requests[0].tags["uats/reason"] == "data"


def test_excluded_items_leave_the_bank_and_a_typo_is_refused(materialize, tmp_path):
    assert materialize("models=2pl", "exclude_items=[q01, q07]", assets=["responses", "item_banks"]).success
    items = pd.read_parquet(tmp_path / "output/exam/2pl/bank/parameters.parquet")["item_id"]
    assert len(items) == 58
    assert not items.isin(["q01", "q07"]).any()
    assert "'q777', which is no item" in failure_of(
        materialize("models=2pl", "exclude_items=q777", assets=["item_banks"])
    )


@pytest.mark.parametrize("was_closed", [False, True])
def test_a_killed_or_interrupted_run_does_not_hold_the_gpu_pool_for_ever(tmp_path, monkeypatch, was_closed):
    monkeypatch.setenv("DAGSTER_HOME", "")
    project = Project(tmp_path)
    project.create(with_demo=False)
    dies = (
        "import os, pathlib, dagster as dg\n"
        "from uats_pipeline.defs.instance import Project, ResourceSettings, open_instance\n"
        "@dg.asset(pool='gpu')\n"
        "def doomed(): os._exit(9)\n"
        "with open_instance(Project(pathlib.Path.cwd()), ResourceSettings()) as instance:\n"
        "    dg.materialize([doomed], instance=instance)"
    )
    assert subprocess.run([sys.executable, "-c", dies], cwd=tmp_path, capture_output=True).returncode == 9
    with dg.DagsterInstance.from_config(str(tmp_path / ".dagster")) as untouched:
        assert untouched.event_log_storage.get_concurrency_info("gpu").active_slot_count == 1
        if was_closed:
            untouched.report_run_failed(untouched.get_runs()[0])
    with open_instance(project, ResourceSettings()) as instance:
        pool = instance.event_log_storage.get_concurrency_info("gpu")
        assert (pool.slot_count, pool.active_slot_count) == (1, 0)
        assert instance.get_runs()[0].status == dg.DagsterRunStatus.FAILURE
        assert not instance.telemetry_enabled
