"""What a log must show before any of its items is released."""

import numpy as np
import pandas as pd
import pytest

from tests.designs import Exam
from tests.helpers import declare, run_release, run_steps, uats
from tests.programme import QUICK, cohort_log, item_ids
from uats_pipeline import UatsError, load_release
from uats_pipeline.release.shelf import Shelf


@pytest.fixture
def answers():
    rng = np.random.default_rng(0)
    return Exam.draw(rng, 40).answers(rng, rng.normal(size=400))


def release_of(folder, answers, **settings):
    declare(folder, cohort_log(answers, "a"), **QUICK | settings)
    run_release(folder)
    return load_release(folder / "output/exam")


@pytest.mark.parametrize(("outcome", "words"), [(1, "Every answer is right"), (np.arange(40) % 2, "answered it alike")])
def test_a_log_whose_answers_do_not_vary_is_refused(tmp_path, outcome, words):
    with pytest.raises(UatsError, match=words):
        release_of(tmp_path, np.ones((200, 40)) * outcome)
    assert not Shelf(tmp_path / "output/exam").names()


@pytest.mark.parametrize("share_right", [0.5, 0.998])
@pytest.mark.slow
def test_a_log_of_noise_gives_no_current_release(tmp_path, share_right):
    with pytest.raises(UatsError, match="no current release"):
        release_of(tmp_path, np.random.default_rng(0).random((400, 20)) < share_right)
    assert run_release(tmp_path) == []
    printed = uats("run", "exam", cwd=tmp_path).stdout
    assert "hardly tell them apart" in printed
    assert "has no current release." in printed


@pytest.mark.parametrize("sat_both", [0, 2])
def test_two_forms_that_the_data_does_not_link_need_the_users_word(tmp_path, answers, sat_both):
    answers[sat_both:200, 20:] = answers[200:, :20] = np.nan
    with pytest.raises(UatsError, match=r"20 items \(q00.0, .*equivalent_groups"):
        release_of(tmp_path, answers)
    assert not Shelf(tmp_path / "output/exam").names()
    assert len(release_of(tmp_path, answers, equivalent_groups=True).item_ids) == 40


def test_forms_with_common_items_are_one_scale(tmp_path, answers):
    answers[:200, 23:] = answers[200:, :17] = np.nan
    assert len(release_of(tmp_path, answers).item_ids) == 40


@pytest.mark.slow
def test_an_unlinked_fringe_and_an_unanswered_item_are_named_and_neither_asked_nor_scored(tmp_path, answers):
    answers[:380, 36:] = answers[380:, :36] = answers[:, 39] = np.nan
    pd.DataFrame({"item_id": item_ids(40), "skills": "a"}).to_csv(tmp_path / "items.csv", index=False)
    release = release_of(tmp_path, answers, items="items.csv")
    assert release.item_ids == item_ids(36)
    assert release.start(item_ids(40)[36:]).finished
    printed = uats("run", "exam", cwd=tmp_path).stdout
    assert "(no answers tie it to the scale): q0036, q0037, q0038." in printed
    assert "(nobody has answered it): q0039." in printed


@pytest.mark.slow
def test_a_test_as_long_as_the_records_is_released_and_evaluated_at_what_they_allow(tmp_path, answers):
    answers[np.argsort(np.random.default_rng(0).random(answers.shape)) >= 12] = np.nan
    assert release_of(tmp_path, answers, test_length=12).manifest["lengths"]["cat"]["most"] == 12
    run_steps(tmp_path)
    assert "so this page evaluates one of\n5." in (tmp_path / "output/exam/evaluation.html").read_text()
    with pytest.raises(UatsError, match="test_length is 41, and there are only 40 items"):
        release_of(tmp_path / "other", answers, test_length=41)
