import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from tests.helpers import draw_answers, log_of_matrix
from uats_pipeline import calibrate
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.review.bank_review import review_bank
from uats_pipeline.review.dif import mantel_haenszel
from uats_pipeline.review.groups import reportable_groups


@pytest.fixture(scope="module")
def review():
    """200 sound items after eight with planted faults. The smaller group is half a standard deviation weaker."""
    rng = np.random.default_rng(0)
    is_focal = rng.random(2000) < 0.4
    ability = rng.normal(0.2 - 0.5 * is_focal)[:, None]
    logits = rng.lognormal(0.1, 0.25, 208) * (ability - rng.normal(0, 0.8, 208))
    logits[:, :2] = -1.2 - 0.7 * ability
    logits[:, 2:5] = ability - 0.9 * is_focal[:, None]
    logits[:, 5] = logit(np.where(ability[:, 0] > 0.8, 0.95, 0.4 - 0.1 * np.tanh(ability[:, 0])))
    logits[:, 6] = 6 + ability[:, 0]
    correct = draw_answers(rng, logits)
    correct[10:, 7] = np.nan
    correct[:, 8:][rng.random((2000, 200)) < 0.5] = np.nan
    log = log_of_matrix(correct, np.where(is_focal, "focal", "reference"))
    return review_bank(ResponseMatrix.from_log(log), calibrate(log), reportable_groups(log.responses))


@pytest.mark.parametrize(
    ("flag", "planted"),
    [("miskeyed", {0, 1}), ("dif", {2, 3, 4}), ("misfitting", {5}), ("extreme", {6}), ("thin", {7})],
)
def test_planted_faults_are_found_with_few_false_alarms(review, flag, planted):
    flagged = {int(item[1:]) for item in review.bank_review.query(flag)["item_id"]}
    assert planted <= flagged
    assert len(flagged - set(range(8))) <= 0.02 * 200


def test_dif_has_the_planted_size_and_direction(review):
    planted = review.dif[review.dif["item_id"].isin(["q0002", "q0003", "q0004"])]
    assert planted["delta"].mean() == pytest.approx(-2.35 * 0.9, abs=0.3)
    assert set(planted["group"]) == {"focal"}
    assert review.bank_review["miskeyed"][:2].all()


def test_mantel_haenszel_on_one_stratum_is_woolfs_odds_ratio():
    result = mantel_haenszel(np.array([[[20, 60]]]), np.array([[[30, 30]]])).iloc[0]
    assert result["delta"] == pytest.approx(-2.35 * np.log(3))
    assert result["delta_se"] == pytest.approx(2.35 * np.sqrt(1 / 20 + 1 / 60 + 1 / 30 + 1 / 30))


def test_small_groups_and_students_in_two_groups_are_left_out():
    responses = pd.DataFrame(
        {"student_id": [*map(str, range(55)), "0"], "group": ["a"] * 21 + ["b"] * 30 + ["c"] * 4 + ["b"]}
    )
    assert reportable_groups(responses).value_counts(sort=False).to_dict() == {"b": 30, "a": 20}


def test_an_item_that_tells_nothing_of_ability_comes_first_though_it_is_not_clearly_miskeyed():
    rng = np.random.default_rng(3)
    logits = 1.3 * rng.normal(size=(600, 1)) - rng.normal(size=30)
    logits[:, 17] = -1
    log = log_of_matrix(draw_answers(rng, logits))
    table = review_bank(ResponseMatrix.from_log(log), calibrate(log), reportable_groups(log.responses)).bank_review
    assert table.loc[0, ["item_id", "weak", "miskeyed"]].tolist() == ["q0017", True, False]
    assert table["weak"].sum() == 1


def test_mantel_haenszel_agrees_with_r():
    """`mantelhaen.test` of R 4 on its UCBAdmissions table, which is from Bickel, Hammel and O'Connell (1975)."""
    men = [[313, 512], [207, 353], [205, 120], [279, 138], [138, 53], [351, 22]]
    women = [[19, 89], [8, 17], [391, 202], [244, 131], [299, 94], [317, 24]]
    result = mantel_haenszel(np.array([men]), np.array([women])).iloc[0]
    odds = np.exp((result["delta"] + np.array([0, 1.96, -1.96]) * result["delta_se"]) / -2.35)
    np.testing.assert_allclose(odds, [0.9046968, 0.7719074, 1.0603298], rtol=1e-4)
    assert result[["chi_square", "p_value"]].tolist() == pytest.approx([1.4269, 0.2323], abs=1e-4)


@pytest.mark.parametrize(
    ("reference", "focal", "category"),
    [
        ([50, 50], [58, 42], "A"),  # Not significant.
        ([5000, 5000], [5900, 4100], "A"),  # Significant, but delta is 0.86.
        ([5000, 5000], [6400, 3600], "B"),  # Delta is 1.35.
        ([50, 50], [68, 32], "B"),  # Delta is 1.77, with an error of 0.69.
        ([500, 500], [680, 320], "C"),
        ([100, 100], [200, 0], "C"),
    ],
)
def test_the_categories_are_those_of_ets(reference, focal, category):
    assert mantel_haenszel(np.array([[reference]]), np.array([[focal]]))["category"].item() == category


def test_an_item_that_one_group_never_gets_right_is_flagged_and_without_groups_none_is_tested():
    rng, is_focal = np.random.default_rng(0), np.arange(500) < 200
    correct = draw_answers(rng, rng.normal(size=(500, 1)) - rng.normal(size=20))
    correct[:, 0] = (rng.random(500) < 0.5) & ~is_focal
    log = log_of_matrix(correct, is_focal.astype(str))
    found, untested = (
        review_bank(ResponseMatrix.from_log(log), calibrate(log), reportable_groups(responses))
        for responses in (log.responses, log.responses.assign(group=None))
    )
    assert found.bank_review.query("dif")["item_id"].tolist() == ["q0000"]
    assert found.dif.iloc[0][["item_id", "category"]].tolist() == ["q0000", "C"]
    assert untested.bank_review["dif"].isna().all()
