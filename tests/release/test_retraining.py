import json
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.designs import Exam
from tests.helpers import CHECKOUT, declare, run_release, run_steps, sit, uats
from tests.programme import DAMAGES, QUICK, Programme, cohort_log, keyed_sheet, sittings
from uats_pipeline import UatsError, load_release, read_responses, simulate_log
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.project.folder import Project
from uats_pipeline.project.plan import plan
from uats_pipeline.project.steps.bundle import standing
from uats_pipeline.project.store.lineage import data_hash
from uats_pipeline.project.store.stamps import Store
from uats_pipeline.release.retraining.promotion import in_holdout
from uats_pipeline.release.shelf import Shelf

EXAM = Exam.draw(np.random.default_rng(0), 50)


def answers_of(seed, mean=0.0, students=600):
    rng = np.random.default_rng(seed)
    return EXAM.answers(rng, rng.normal(mean, 1, students))


def cohort(seed, **options):
    return cohort_log(answers_of(seed, **options), seed)


def abilities(release):
    return release.score(read_responses(cohort(99, students=200)))["ability"]


def reasons(shelf):
    return " ".join(check["message"] for check in shelf.decision(shelf.names()[-1])["checks"] if not check["passed"])


@pytest.fixture(scope="module")
def first_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    declare(folder, cohort(1), **QUICK)
    run_release(folder)
    return folder


@pytest.fixture
def first(first_project):
    return load_release(first_project / "output/exam")


@pytest.fixture
def retrain(first_project, tmp_path):
    shutil.copytree(first_project, tmp_path, dirs_exist_ok=True)

    def run(responses=None, **settings):
        declare(tmp_path, responses, **QUICK | settings)
        run_release(tmp_path)
        return Shelf(tmp_path / "output/exam")

    return run


@pytest.fixture
def current(tmp_path):
    return lambda: load_release(tmp_path / "output/exam")


@pytest.mark.parametrize("is_pooled", [False, True])
@pytest.mark.slow
def test_years_on_its_own_sittings_move_neither_the_test_nor_its_scale(tmp_path, is_pooled):
    years = list(Programme(tmp_path, 500, 3, is_pooled, QUICK, drift=1.2).run())
    (first, _, form), (last, drifted, _) = years[0], years[-1]
    found = {item_id for release, *_ in years[1:] for item_id in release.manifest["changes"]["drifted"]}
    stable = read_responses(form[~form["item_id"].isin(drifted)])
    assert (last.score(stable)["ability"] - first.score(stable)["ability"]).abs().mean() < 0.03
    assert [release.manifest["lengths"]["cat"]["mean"] for release, *_ in years] == [20] * 4
    assert [release.manifest["link"]["mean"] for release, *_ in years[1:]] == pytest.approx([0.1, 0.2, 0.3], abs=0.1)
    assert len(last.item_ids) >= len(first.item_ids) + 16
    assert len(found & drifted) >= 4
    assert len(found - drifted) <= 1


@pytest.mark.slow
def test_a_retrain_on_sittings_inherits_the_model_the_selector_the_blueprint_and_the_panels(tmp_path, current):
    log = simulate_log(students=700, items=60, skills=3, responses_per_student=None)
    skills = log.responses.merge(log.items.explode("skills"))
    settings = {"models": ["2pl", "mirt"], "selectors": ["fisher", "uats"], "test_length": None}
    settings |= {"mirt": {"dimensions": [3, 1], "guessing": False, "residual_sd": None}, "exclude_items": "q60"}
    settings |= {"constraints": {"content": [{"skill": "skill_1", "min": 9}]}}
    declare(tmp_path, skills[skills["student_id"] < "s500"], **settings)
    run_release(tmp_path)
    first = current()
    later = log.responses["correct"].to_numpy().reshape(700, 60)[500:]
    declare(tmp_path, sittings(first, later, "b", log.items["item_id"].tolist()), **settings)
    run_release(tmp_path)
    last = current()
    assert last.manifest["parent"].startswith("0001")
    assert (last.bank.model, last.bank.structure, last.plan) == (first.bank.model, first.bank.structure, first.plan)
    same = ["cat.safetensors", "testlets.safetensors", "mastery_priors.parquet", "weights.safetensors"]
    assert [last.manifest["files"][name] for name in same] == [first.manifest["files"][name] for name in same]
    assert last.manifest["lengths"] == first.manifest["lengths"]


@pytest.mark.slow
def test_a_thin_item_learns_from_each_answer_once_even_as_records_grow(tmp_path, current):
    log, counts = cohort(1, students=70), []
    is_early = np.random.default_rng(0).random(len(log)) < 0.6
    for responses, seed in ((log[is_early], 0), (log, 0), (log, 1), (log.sample(frac=1), 2)):
        declare(tmp_path, responses, **QUICK, seed=seed)
        run_release(tmp_path)
        counts.append(current().bank.parameters[["responses", "discrimination_se", "difficulty"]])
    matrix = ResponseMatrix.from_log(read_responses(log))
    assert (counts[1]["responses"] == (~in_holdout(matrix)).sum()).all()
    assert counts[1]["discrimination_se"].mean() < counts[0]["discrimination_se"].mean()
    assert counts[1].equals(counts[2]) and counts[1].equals(counts[3])
    assert len(Shelf(tmp_path / "output/exam").names()) == 4


def test_a_new_cohort_under_last_years_ids_is_new(retrain, current):
    retrain(cohort_log(answers_of(2, mean=0.5), 1))
    assert current().manifest["link"]["mean"] == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.slow
def test_damaged_answers_are_refused_for_their_true_reason(retrain, damage, tmp_path):
    spoil, words = DAMAGES[damage]
    shelf = retrain(cohort_log(spoil(np.random.default_rng(5), answers_of(2)), 2))
    assert [shelf.current()] == shelf.names()[:-1]
    assert words in reasons(shelf)
    shown = standing(Store(tmp_path / "output/exam")).facts
    assert (shown["current_release"], shown["newest_was_refused"]) == (shelf.current(), True)
    assert words in shown["reason_for_refusal"]


def test_other_items_under_the_same_ids_get_parameters_of_their_own_if_the_user_insists(retrain, current):
    other = Exam.draw(rng := np.random.default_rng(5), 50)
    shelf = retrain(cohort_log(other.answers(rng, rng.normal(size=600)), 2))
    shelf.promote(shelf.names()[-1])
    assert (current().bank.parameters["difficulty"] - other.difficulty).abs().mean() < 0.2


@pytest.mark.slow
def test_a_release_is_scored_with_its_own_key_which_is_not_in_the_bundle(tmp_path):
    rng, key = np.random.default_rng(0), np.random.default_rng(1).choice(list("ABCD"), 50)
    declare(tmp_path, source="sheet.csv", **QUICK)
    keyed_sheet(rng, answers_of(99, students=50), key).to_csv(tmp_path / "keyed.csv")
    pd.read_csv(tmp_path / "keyed.csv")[1:].to_csv(tmp_path / "plain.csv", index=False)
    sheet, scores = keyed_sheet(rng, answers_of(1), key), []
    for stated in (key, np.roll(key, 1)):
        sheet.loc["KEY"] = stated
        sheet.to_csv(tmp_path / "sheet.csv")
        run_release(tmp_path)
        for file in ("plain.csv", "keyed.csv"):
            assert uats("score", "exam", file, "--output", "out.csv", cwd=tmp_path).returncode == 0
            scores.append((tmp_path / "out.csv").read_text())
    shelf = Shelf(tmp_path / "output/exam")
    assert len(set(scores)) == 1
    assert "has changed, and the answers do not bear it out" in reasons(shelf)
    assert not any("key" in pd.read_parquet(path) for path in shelf.folder.glob("0*/*.parquet"))


@pytest.mark.slow
def test_a_corrected_key_brings_its_item_back_and_an_excluded_item_returns_as_it_was(tmp_path, current):
    answers = answers_of(1)
    declare(tmp_path, cohort_log(np.c_[1 - answers[:, :1], answers[:, 1:]], 1), **QUICK)
    run_release(tmp_path)
    before = current().bank.parameters
    declare(tmp_path, cohort(1), **QUICK, exclude_items="q0007")
    run_release(tmp_path)
    assert [current().manifest["changes"][name] for name in ("added", "retired")] == [["q0000"], ["q0007"]]
    declare(tmp_path, **QUICK)
    run_release(tmp_path)
    pd.testing.assert_frame_equal(current().bank.parameters[1:].reset_index(drop=True), before)


def test_scores_that_would_move_too_far_are_refused(retrain):
    later = Exam(EXAM.slope, EXAM.difficulty - (np.arange(50) % 5 == 0) * 1.5 / EXAM.slope)
    log = cohort_log(later.answers(rng := np.random.default_rng(0), rng.normal(size=1500)), 2)
    assert "past retraining.max_score_shift (0.1)" in reasons(retrain(log))
    assert retrain(retraining={"max_score_shift": 0.5, "max_score_move": 0.5}).current().startswith("0003")


def test_a_test_that_a_failed_item_would_shorten_is_refused(tmp_path):
    for seed in (1, 2):
        answers = answers_of(seed)[:, :12]
        answers[:, 0] = answers[:, 0] != seed - 1
        declare(tmp_path, cohort_log(answers, seed), **QUICK | {"test_length": 12})
        run_release(tmp_path)
    assert "at most 11 questions in place of 12" in reasons(Shelf(tmp_path / "output/exam"))


@pytest.mark.slow
def test_a_worse_selector_is_not_promoted_and_a_shorter_test_is(retrain):
    assert "is worse" in reasons(retrain(cohort(2, students=6000), selectors="random"))
    assert retrain(test_length=5).current().startswith("0003")


@pytest.mark.parametrize("settings", [{"models": "3pl"}, {"retraining": {"carry_bank": False}}])
@pytest.mark.slow
def test_a_bank_that_is_fitted_anew_is_linked_and_may_lose_no_item(retrain, first, current, settings):
    assert "no answers to the live items q0049" in reasons(retrain(cohort(2).query("item_id != 'q0049'"), **settings))
    retrain(cohort(2, mean=0.5), **settings)
    assert current().manifest["changes"]["scores"]["move"] > 0.005
    assert abs((abilities(current()) - abilities(first)).mean()) < 0.05


@pytest.mark.slow
def test_after_a_rollback_the_next_release_is_on_the_scale_that_is_current(retrain, first, current, tmp_path):
    other = cohort(2, mean=1).assign(item_id=lambda rows: "new" + rows["item_id"])
    assert "Only 0 items are shared" in reasons(retrain(other))
    assert "0002-" in uats("promote", "exam", "2", cwd=tmp_path).stdout
    both = answers_of(3)
    retrain(pd.concat([cohort_log(both, 3), cohort_log(both, 3).assign(item_id=lambda rows: "new" + rows["item_id"])]))
    for _ in range(2):
        uats("rollback", "exam", cwd=tmp_path)
    assert "No release was current before" in uats("rollback", "exam", cwd=tmp_path).stderr
    assert retrain(stopping={"rule": "standard_error"}).current().startswith("0004")
    assert (abilities(current()) - abilities(first)).abs().max() < 0.03


@pytest.mark.slow
def test_a_rollback_during_a_run_stands_and_the_next_run_builds_on_it(retrain, tmp_path, current):
    shelf = retrain(cohort(2))
    declare(tmp_path, cohort(3), **QUICK)
    run_steps(tmp_path, only=["responses", "release/baseline"])
    shelf.roll_back()
    later = {step.name for step in plan(Project(tmp_path).dataset("exam").settings)} - {"release/baseline"}
    with pytest.raises(UatsError, match=r"0001-\w+ became current while this run was building on 0002"):
        run_steps(tmp_path, only=later)
    assert len(shelf.names()) == 2
    run_release(tmp_path)
    assert current().manifest["parent"].startswith("0001")


def test_a_log_that_an_upgrade_writes_with_more_columns_is_still_the_one_that_its_release_used(tmp_path):
    log = simulate_log(students=30, items=5, responses_per_student=None)
    declare(tmp_path, log)
    run_steps(tmp_path, only=["responses"])
    store = Store(tmp_path / "output/exam")
    now = store.open("responses")
    files = {name: now.raw(name) for name in now.names}
    store.save("responses", "older", files | {"responses.parquet": now.table("responses").iloc[:, :6]})
    before = data_hash(store.open("responses"))
    run_steps(tmp_path, only=["responses"])
    assert data_hash(store.open("responses")) == before != data_hash(now)
    declare(tmp_path, log.responses.assign(correct=1 - log.responses["correct"]))
    run_steps(tmp_path, only=["responses"])
    assert data_hash(store.open("responses")) != before


@pytest.mark.slow
def test_neither_a_description_nor_an_upgrade_undoes_a_rollback(retrain, tmp_path):
    shelf = retrain(cohort(2))
    shelf.roll_back()
    assert retrain(description="Spring").names() == shelf.names()[:2]
    (tmp_path / "resources/local.yaml").write_text("compute: {threads: 2, device: cpu}")
    printed = uats("run", "exam", cwd=tmp_path).stdout
    assert "which was withdrawn by hand" in printed
    assert f"The current release is {shelf.names()[0]}, by a rollback or promotion." in printed


@pytest.mark.slow
def test_a_setting_for_one_run_ends_with_the_next_plain_run(retrain, first, current, tmp_path):
    retrain(sittings(first, answers_of(2), 2))
    assert "asks 5 of 50" in uats("run", "exam", "--set", "test_length=5", cwd=tmp_path).stdout
    printed = uats("run", "exam", cwd=tmp_path).stdout
    assert "is an adaptive test that asks 20 of 50" in printed
    assert "by a rollback" not in printed


@pytest.mark.parametrize("lost", ["", "current.json", "0002-*/tests.json", "0002-*/manifest.json", "private/0002-*"])
@pytest.mark.slow
def test_what_is_deleted_from_the_shelf_is_put_back(retrain, current, lost):
    shelf = retrain(cohort(2))
    before = shelf.current(), current().checksum
    for path in shelf.folder.glob(lost) if lost else [shelf.folder]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert (retrain().current(), current().checksum) == before
    assert shelf.is_whole(before[0])
    assert shelf.roll_back().startswith("0001")


def test_a_release_of_format_1_can_be_retrained_from(tmp_path, current):
    old = load_release(CHECKOUT / "tests/fixtures/release_format_1")
    shelf, name = Shelf(tmp_path / "output/exam"), f"0001-{old.checksum[:8]}"
    shutil.copytree(CHECKOUT / "tests/fixtures/release_format_1", shelf.folder / name)
    shelf.promote(name)
    log = simulate_log(students=400, items=40, skills=2, responses_per_student=None)
    answers = log.responses["correct"].to_numpy().reshape(400, 40)
    settings = {key: value for key, value in old.manifest["settings"].items() if value is not None}
    declare(tmp_path, sittings(old, answers, "b", log.items["item_id"].tolist()), **settings)
    run_release(tmp_path)
    assert (current().manifest["parent"], current().item_ids) == (name, old.item_ids)
    assert current().plan["adaptive"] == old.plan["adaptive"]
    pd.testing.assert_frame_equal(current().score(log), old.score(log))


def test_the_committed_releases_with_private_records_resume_score_and_retrain(tmp_path, current):
    """They are of simulated students. Never regenerate them: they stand for the releases that users have."""
    shutil.copytree(CHECKOUT / "tests/fixtures/project_0_3_0", tmp_path, dirs_exist_ok=True)
    Project(tmp_path).create(with_demo=False)
    old, expected = current(), json.loads((tmp_path / "expected.json").read_text())
    sitting = sit(old.resume(expected["saved"]))
    assert list(sitting.answers) == expected["items"]
    assert sitting.ability == pytest.approx(expected["ability"], abs=1e-4)

    assert uats("score", "exam", "log.csv", "--output", "scores.csv", cwd=tmp_path).returncode == 0
    assert pd.read_csv(tmp_path / "scores.csv")["ability"][:5].tolist() == pytest.approx(expected["scores"], abs=2e-4)

    # Were the stored hashes not recognised, the pretest items' 106 answers would count twice.
    settings = json.loads((tmp_path / "assets/exam.yaml").read_text())
    declare(tmp_path, **settings | {"retraining": {"pretest_responses": 100}})
    run_release(tmp_path)
    assert current().manifest["changes"]["added"] == ["q0020", "q0021"]
    assert current().statuses["responses"].equals(old.statuses["responses"])


def test_the_holdouts_answers_reach_no_fitted_part(first, tmp_path, current):
    log = read_responses(cohort(1))
    matrix = ResponseMatrix.from_log(log)
    flipped = log.responses["correct"] ^ in_holdout(matrix)[matrix.student]
    declare(tmp_path, log.responses.assign(correct=flipped), **QUICK)
    run_release(tmp_path)
    ours, theirs = current().manifest, first.manifest
    assert all(
        ours["files"][name] == theirs["files"][name] for name in ("weights.safetensors", "mastery_priors.parquet")
    )
    assert ours["metrics"] != theirs["metrics"]
