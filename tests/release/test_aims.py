"""A pass mark, a scale and marks, from a run's settings to a live sitting and back into the next run."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.helpers import CHECKOUT, declare, run_release, run_steps, uats
from tests.marks import MarkedExam
from uats_pipeline import UatsError, load_release, read_responses

EXAM = MarkedExam.of([1] * 18 + [2, 3, 4] * 4, seed=3)
SETTINGS = {
    "items": "items.csv",
    "pass_mark": "50%",
    "scale": {"mean": 500, "sd": 100, "min": 300, "max": 700},
    "test_length": None,
    "pretest_items": 1,
    "selectors": ["fisher", "uats"],
    "mst": {"designs": ["1-2x3"], "routing": "number_correct"},
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("aims"), EXAM.log(900).responses
    items = pd.DataFrame({"item_id": [*EXAM.ids, "new"], "max_score": [*map(len, EXAM.steps), 2]})
    items.assign(skills=np.resize(["even", "odd"], len(items))).to_csv(folder / "items.csv", index=False)
    declare(folder, rows.assign(group=np.where(rows["student_id"].str[-1] < "5", "A", "B")), **SETTINGS)
    run_steps(folder)
    return folder


@pytest.fixture(scope="module")
def release(project):
    return load_release(project / "output/exam")


def cohort(students, seed=9, mean=0.0):
    abilities = np.random.default_rng(seed).normal(mean, 1, students)
    table = pd.DataFrame(EXAM.marks(abilities, seed), [f"n{seed}_{number:04}" for number in range(students)], EXAM.ids)
    return abilities, table


def sit(release, marks, **options):
    sitting = release.start(student=marks.name, **options)
    while not sitting.finished:
        for item_id in sitting.next_items():
            sitting.answer(item_id, score=marks.get(item_id, marks["q18"]))
    return sitting


def test_a_sitting_stops_when_it_is_sure_and_its_chances_hold(release):
    _, marks = cohort(300)
    sittings = [sit(release, row) for _, row in marks.iterrows()]
    chance, passes = np.array([each.pass_probability for each in sittings]), marks.sum(axis=1) >= 27
    confidence = release.plan["adaptive"]["cat"]["stopping"]["confidence"]
    is_sure = np.array([each.stop_reason == "confident" for each in sittings])
    assert (np.maximum(chance, 1 - chance)[is_sure] >= confidence - 1e-6).all()
    assert np.mean([len(each.answers) - 1 for each in sittings]) < 0.75 * release.manifest["default_length"]
    agreement = ([each.passed for each in sittings] == passes).mean()
    assert agreement > 0.88
    assert agreement == pytest.approx(np.maximum(chance, 1 - chance).mean(), abs=0.04)
    assert release.start().passed is None
    assert (
        0.8
        < release.manifest["simulated_classification"]["consistency"]
        < release.manifest["simulated_classification"]["accuracy"]
    )


@pytest.mark.parametrize("test", ["cat", "testlets", "mst"])
def test_a_file_of_a_sittings_answers_is_scored_as_the_sitting_was(release, test):
    sitting = sit(release, cohort(3)[1].iloc[2], test=test)
    resumed = release.resume(sitting.to_json())
    pd.testing.assert_frame_equal(resumed.responses, sitting.responses)
    row = release.score(read_responses(sitting.responses), blanks="not shown").iloc[0]
    assert resumed.scores == pytest.approx(row[list(sitting.scores)].to_dict(), abs=2e-3, nan_ok=True)
    assert sitting.scaled_score == pytest.approx(np.clip(500 + 100 * sitting.ability, 300, 700))
    assert row["percentile"] == pytest.approx(100 * stats.norm.cdf(sitting.ability), abs=0.01)
    assert sitting.skill_scores["questions"].sum() == len(sitting.answers) - 1
    assert not sitting.skill_scores["adds_to_total"].any()


def test_a_panel_routes_by_the_marks_in_its_cut_table(release):
    panels = release.panels["1-2x3"]
    modules = panels.modules.groupby(["stage", "module"])["item_id"].agg(set)
    for _, marks in cohort(25)[1].iterrows():
        module = 1 + (marks[list(modules[1, 1])].sum() >= panels.cuts["score_from"].iloc[-1])
        assert set(sit(release, marks, test="mst").answers) - {"new"} == modules[1, 1] | modules[2, module]


def test_a_mark_outside_its_range_changes_nothing(release):
    sitting = release.start(["q29"])
    for given in ({"score": 5}, {"score": -1}, {"score": "3"}, {"score": np.nan}, {"score": 3, "correct": True}, {}):
        with pytest.raises(UatsError, match=r"marked from 0 to 4|Give one|True or False"):
            sitting.answer(*sitting.next_items(), **given)
    sitting.answer("q29", score=3, option="essay", seconds=41.5)
    row = release.resume(sitting.to_json()).responses.iloc[0]
    assert row[["correct", "score", "max_score", "option", "response_time_s"]].tolist() == [0, 3, 4, "essay", 41.5]
    with pytest.raises(UatsError, match="q29' is marked out of 6 in these answers, and out of 4"):
        release.score(read_responses(sitting.responses.assign(score=5, max_score=6)))


def test_scoring_a_full_form_gives_its_own_total_and_decision_with_skills_and_mastery(project, tmp_path):
    abilities, marks = cohort(400)
    marks.rename_axis("student").to_csv(tmp_path / "new.csv")
    result = uats("score", "exam", "new.csv", "--project", project, "--output", "out.csv", "--mastery", cwd=tmp_path)
    assert "No skill's score adds anything" in result.stdout, result.stderr
    scores, totals = pd.read_csv(tmp_path / "out.csv"), marks.sum(axis=1).to_numpy()
    np.testing.assert_allclose(scores["expected_mark"], totals, atol=1e-3)
    assert scores["pass_probability"].tolist() == scores["passed"].tolist() == (totals >= 27).tolist()
    truth = np.clip(500 + 100 * abilities, 300, 700)
    assert 0.91 < scores["score_low"].le(truth).mul(scores["score_high"].ge(truth)).mean() < 0.98
    assert scores["warm_score"].std() > scores["scaled_score"].std()
    assert len(pd.read_csv(tmp_path / "out.skills.csv")) == 2 * 400
    mastery = pd.read_csv(tmp_path / "out.mastery.csv").query("skill == 'even'")
    assert np.corrcoef(mastery["estimate"], totals)[0, 1] > 0.5

    marks.iloc[0, -1] = 5
    marks.rename_axis("student").to_csv(tmp_path / "new.csv")
    assert "is not a score from 0 to 4" in uats("score", "exam", "new.csv", "--project", project, cwd=tmp_path).stderr


def test_the_report_gives_the_decision_that_the_stored_tests_show(project):
    output = project / "output/exam"
    model, selector = (
        pd.read_parquet(output / "recommended/fold_0/choice/candidates.parquet").query("chosen").iloc[0, :2]
    )
    tests, rule = (
        pd.read_parquet(output / f"{model}/fold_0/{selector}/scores.parquet"),
        pd.read_parquet(output / "decisions/rules.parquet").iloc[0],
    )
    is_sure = (tests["pass_probability"] - 0.5).abs() >= rule["confidence"] - 0.5
    ends = tests[is_sure | (tests["questions"] == rule["longest"])].drop_duplicates("student_id")
    totals = pd.read_parquet(output / "responses.parquet").groupby("student_id")["score"].sum()
    agreement = ((ends["pass_probability"] >= 0.5).to_numpy() == (totals[ends["student_id"]] >= 27)).mean()
    page = (output / "evaluation.html").read_text()
    assert f"In {ends['questions'].mean():.1f} questions on average" in page
    assert f"pass or fail to {agreement:.1%} of students" in page
    assert set(pd.read_parquet(output / "decisions/decisions.parquet")["group"]) == {"", "A", "B"}


@pytest.mark.slow
def test_a_retrain_on_sittings_keeps_the_standard_as_items_come_and_go(project, release, tmp_path):
    shutil.copytree(project, tmp_path, dirs_exist_ok=True)
    rows = pd.concat([sit(release, marks).responses for _, marks in cohort(400, seed=4, mean=0.3)[1].iterrows()])
    declare(tmp_path, rows, **SETTINGS, exclude_items=["q29"])
    run_release(tmp_path)
    second = load_release(tmp_path / "output/exam")
    assert second.manifest["changes"]["added"] == ["new"]
    assert second.bank.parameters.set_index("item_id").filter(regex=r"step_\d$").loc["new"].count() == 2
    before, after = (each.plan["adaptive"]["cat"] for each in (release, second))
    assert (after["length"], after["stopping"]) == (before["length"], before["stopping"])
    assert (after["passing"]["ability"], after["passing"]["max_marks"]) == (before["passing"]["ability"], 52)
    marks = cohort(2000)[1]
    changed = marks.drop(columns="q29").sum(axis=1) + marks["q18"]
    assert (changed >= after["passing"]["marks"]).mean() == pytest.approx((marks.sum(axis=1) >= 27).mean(), abs=0.03)


def test_a_release_and_a_sitting_of_format_2_open_and_score_as_they_did():
    expected = json.loads((CHECKOUT / "tests/fixtures/release_format_2.json").read_text())
    release = load_release(CHECKOUT / "tests/fixtures/release_format_2")
    sitting = release.resume(expected["saved"])
    while not sitting.finished:
        sitting.answer(item_id := sitting.next_items()[0], score=expected["marks"][item_id])
    assert list(sitting.answers) == list(expected["marks"])
    assert {name: sitting.scores[name] for name in expected["scores"]} == pytest.approx(
        expected["scores"], rel=1e-4, abs=1e-3
    )
