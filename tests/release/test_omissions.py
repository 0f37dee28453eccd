import numpy as np
import pandas as pd
import pytest

from tests.designs import Exam, booklets
from tests.helpers import declare, run_release, uats
from tests.programme import QUICK, cohort_log, item_ids, sittings
from uats_pipeline import UatsError, load_release, read_responses

EXAM = Exam.draw(np.random.default_rng(0), 60)


def cohort(students, seed=1):
    rng = np.random.default_rng(seed)
    return EXAM.answers(rng, rng.normal(size=students))


def sheet(answers):
    ids = pd.Index([f"s{number:03}" for number in range(len(answers))], name="student")
    return pd.DataFrame(answers, ids, item_ids(60))


def scores(release, answers, **options):
    return release.score(read_responses(sheet(answers)), **options)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("form")
    declare(folder, cohort_log(cohort(500, seed=2), "a"), **QUICK | {"mst": {"designs": ["1-2x7"]}})
    run_release(folder)
    return folder


@pytest.fixture
def release(project):
    return load_release(project / "output/exam")


@pytest.mark.parametrize("students", [1, 3, 200])
@pytest.mark.parametrize("omitted", ["a few", "every wrong answer", "all but 20", "the end"])
def test_on_a_fixed_form_a_blank_scores_as_a_wrong_answer(release, students, omitted):
    rng, answers = np.random.default_rng(students), cohort(students)
    is_blank = {
        "a few": rng.random(answers.shape) < 0.05,
        "every wrong answer": answers == 0,
        "all but 20": np.tile(np.arange(60) >= 20, (students, 1)),
        "the end": np.arange(60) >= rng.integers(10, 60, (students, 1)),
    }[omitted]
    found, as_wrong = (scores(release, np.where(is_blank, fill, answers)) for fill in (np.nan, 0))
    np.testing.assert_allclose(found["ability"], as_wrong["ability"])
    assert found["omitted"].tolist() == is_blank.sum(1).tolist()
    assert (found["responses"] + found["omitted"] == 60).all()


def test_a_long_log_of_a_fixed_form_need_not_have_a_row_for_an_omission(release):
    answers = cohort(100)
    answers[0, 15:] = np.nan
    found = release.score(read_responses(cohort_log(answers, "a")))
    assert found["omitted"].tolist() == [45] + [0] * 99
    assert found["ability"][0] == pytest.approx(scores(release, np.nan_to_num(answers))["ability"][0])


@pytest.mark.parametrize("students", [1, 3, 200])
@pytest.mark.parametrize("test", ["cat", "mst"])
def test_in_a_sheet_of_the_releases_own_sittings_a_blank_was_never_shown(release, students, test):
    rows = sittings(release, cohort(students), "s", test=test)
    wide = rows.pivot(index="student_id", columns="item_id", values="correct").reindex(columns=item_ids(60))
    found = release.score(read_responses(wide))
    assert not found["omitted"].any()
    pd.testing.assert_frame_equal(found, release.score(read_responses(rows)))


def test_in_a_booklet_design_a_blank_was_never_shown_unless_the_user_says_so(release):
    answers = booklets(np.random.default_rng(0), EXAM, cohort(200), blocks=3)
    answers[np.random.default_rng(0).random(answers.shape) < 0.02] = np.nan
    assert not scores(release, answers)["omitted"].any()
    assert (scores(release, answers, blanks="omitted")["omitted"] >= 20).all()


def test_a_choice_between_two_items_is_no_omission_and_excuses_no_other(release):
    answers = cohort(200)
    answers[::2, 58] = answers[1::2, 59] = answers[0, :30] = np.nan
    assert scores(release, answers)["omitted"].tolist() == [30] + [0] * 199


@pytest.mark.slow
def test_the_command_counts_omissions_and_blank_overrules_it(project, tmp_path):
    sheet([[1] * 15 + [np.nan] * 45, [1] * 15 + [0] * 45]).to_csv(tmp_path / "new.csv")
    command = "score", "exam", "new.csv", "--project", project, "--output", "out.csv"
    assert "45 blanks were taken as omissions" in uats(*command, cwd=tmp_path).stdout
    assert pd.read_csv(tmp_path / "out.csv")["ability"].nunique() == 1
    uats(*command, "--set", "blank=missing", cwd=tmp_path)
    assert pd.read_csv(tmp_path / "out.csv")["ability"][0] > 1


def test_misuse_of_a_release_is_explained(release):
    with pytest.raises(UatsError, match="read_responses, not a DataFrame"):
        release.score(sheet(cohort(2)))
    with pytest.raises(UatsError, match="no skill 'algebra'"):
        release.assess([1], skill="algebra")
    assert release.assess([1])[["mastery", "level"]].isna().all(axis=None)
    release.bank.parameters.loc[0, "difficulty"] = 9
    with pytest.raises(UatsError, match="a release never changes"):
        release.start()
