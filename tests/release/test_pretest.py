import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.designs import Exam
from tests.helpers import declare, run_release, sit, sit_resuming
from tests.programme import cohort_log, item_ids, sittings
from uats_pipeline import load_release

NEW = item_ids(38)[30:]
SETTINGS = {"items": "items.csv", "selectors": "fisher", "test_length": 9, "pretest_items": 3}
EXAM = Exam.draw(np.random.default_rng(0), 38)


def begin(folder, enemies="", **settings):
    rng = np.random.default_rng(1)
    pd.DataFrame({"item_id": item_ids(38), "skills": "a", "enemies": enemies}).to_csv(folder / "items.csv", index=False)
    declare(folder, cohort_log(EXAM.answers(rng, rng.normal(size=600))[:, :30], "a"), **SETTINGS | settings)
    run_release(folder)
    return load_release(folder / "output/exam")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return begin(tmp_path_factory.mktemp("pretest"))


@pytest.mark.parametrize("test", ["cat", "testlets", "mst"])
def test_pretest_items_change_neither_the_scored_test_nor_a_resumed_one(release, test):
    plain = sit(release.start(release.item_ids, test=test, student="ann"))
    seeded = sit(release.start(test=test, student="ann"))
    resumed = sit_resuming(release, release.start(test=test, student="ann"), seeded.answers)
    assert len(seeded.answers) == len(plain.answers) + 3 == 12
    assert [item_id for item_id in seeded.answers if item_id not in NEW] == list(plain.answers)
    assert seeded.ability == plain.ability == resumed.ability
    pd.testing.assert_frame_equal(resumed.responses, seeded.responses)


def test_they_are_spread_evenly_over_the_new_items_and_the_positions(release):
    rows = sittings(release, np.ones((400, 38)), "a").query("item_id in @NEW")
    assert (rows.groupby("student_id").size() == 3).all()
    assert stats.chisquare(rows["item_id"].value_counts().reindex(NEW)).pvalue > 0.01
    assert rows["order"].value_counts(normalize=True).reindex(range(1, 12)).between(0.05, 0.13).all()


@pytest.mark.slow
def test_a_test_that_ends_early_still_gives_them_and_never_with_an_enemy(tmp_path):
    enemies = [""] * 30 + [";".join(item_ids(30)), "q0032"] + [""] * 6
    release = begin(tmp_path, enemies, stopping={"rule": "standard_error", "standard_error": 0.6})
    tests = sittings(release, np.ones((150, 38)), "a").groupby("student_id")["item_id"].agg(set)
    assert not any("q0030" in asked or {"q0031", "q0032"} <= asked for asked in tests)
    assert {len(asked & set(NEW)) for asked in tests} == {2, 3}


@pytest.mark.slow
def test_answers_add_up_over_cohorts_and_only_a_sound_item_with_enough_goes_live(tmp_path):
    release, rng, history = begin(tmp_path, mst={"designs": []}), np.random.default_rng(3), []
    for year in range(2):
        answers = EXAM.answers(rng, rng.normal(size=380))
        answers[:, 30], answers[:, 31] = 1 - answers[:, 30], rng.random(380) < 0.5
        declare(tmp_path, sittings(release, answers, year), **SETTINGS, mst={"designs": []})
        run_release(tmp_path)
        release = load_release(tmp_path / "output/exam")
        history.append(release.statuses.set_index("item_id").loc[NEW])
    assert set(history[0]["reason"]) == {"too few answers so far"}
    assert history[1]["status"].tolist() == ["retired"] * 2 + ["live"] * 6
    assert history[1]["reason"]["q0030"] == "looks miskeyed"
    assert release.manifest["changes"]["added"] == NEW[2:]
    table = release.bank.parameters[30:]
    assert (np.abs(table["difficulty"] - EXAM.difficulty[32:]) < 3 * table["difficulty_se"]).all()
