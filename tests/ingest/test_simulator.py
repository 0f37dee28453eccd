import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from uats_pipeline import UatsError, read_responses, simulate_log


def test_the_seed_fixes_the_log():
    first, again, other = (simulate_log(students=50, seed=seed).responses for seed in (3, 3, 4))
    assert first.equals(again)
    assert not first.equals(other)


def test_answers_follow_the_stated_truth():
    log = simulate_log(students=3000, group_gap=0.5)
    item = log.true_items.set_index("item_id").loc[log.responses["item_id"]]
    student = pd.Index(log.true_students["student_id"]).get_indexer(log.responses["student_id"])
    chance = expit(item["discrimination"] * (log.true_skill_abilities[student, item["skill"]] - item["difficulty"]))
    tenths = log.responses["correct"].groupby((chance.to_numpy() * 10).astype(int)).mean()
    np.testing.assert_allclose(tenths, np.arange(0.05, 1, 0.1), atol=0.015)
    assert log.true_students.groupby("group")["ability"].mean().diff()["B"] == pytest.approx(0.5, abs=0.1)
    popularity = log.responses["item_id"].value_counts()
    assert popularity.max() > 5 * popularity.min()


def test_it_is_the_log_that_reading_it_would_give(small_log):
    pd.testing.assert_frame_equal(read_responses(small_log.responses).responses, small_log.responses)


def test_an_absurd_size_is_refused():
    with pytest.raises(UatsError, match="limit"):
        simulate_log(students=10**9)
