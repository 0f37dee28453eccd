"""The item analysis, against plain formulas on a table of marks, and against planted faults."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.helpers import draw_answers, log_of_matrix, uats
from tests.marks import MarkedExam, category_chances
from uats_pipeline import calibrate, read_responses
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.review.bank_review import review_bank
from uats_pipeline.review.dif import mantel, mantel_haenszel
from uats_pipeline.review.groups import reportable_groups

EXAM = MarkedExam.of([1] * 18 + [2, 3, 3, 4, 4, 4])
ABILITIES = np.random.default_rng(5).normal(size=1500)


def reviewed(log):
    return review_bank(ResponseMatrix.from_log(log), calibrate(log), reportable_groups(log.responses), log.responses)


def chosen_options(students, items, seed=0):
    """A sheet whose right answer is always A."""
    rng = np.random.default_rng(seed)
    right = draw_answers(rng, 1.5 * (rng.normal(size=(students, 1)) - rng.normal(-0.3, 0.5, items)))
    letters = np.where(right, "A", rng.choice(list("BCD"), right.shape))
    return pd.DataFrame(letters, columns=[f"Q{number}" for number in range(1, items + 1)]).rename_axis("student")


def test_the_statistics_are_those_of_their_formulas():
    marks = EXAM.marks(ABILITIES).astype(float)
    marks[:40, 3] = np.nan
    rows = EXAM.rows(marks)
    log = read_responses(rows.assign(seconds=np.random.default_rng(0).uniform(5, 60, len(rows))))
    review = reviewed(log)
    table, test = review.bank_review.sort_values("item_id"), review.test_statistics.iloc[0]
    sheet = pd.DataFrame(marks)
    rest = -sheet.sub(sheet.sum(axis=1), axis=0)
    np.testing.assert_allclose(table["item_rest"], sheet.corrwith(rest), atol=1e-5)
    np.testing.assert_allclose(table["proportion_correct"] * table["max_score"], sheet.mean(), atol=1e-5)
    np.testing.assert_allclose(table["omitted"], sheet.isna().mean())
    np.testing.assert_allclose(table["median_seconds"], log.responses.groupby("item_id")["response_time_s"].median())
    assert test["alpha"] == pytest.approx(24 / 23 * (1 - sheet.fillna(0).var().sum() / sheet.sum(axis=1).var()))
    assert test["marginal_reliability"] == pytest.approx(
        np.corrcoef(review.students["ability"], ABILITIES)[0, 1] ** 2, abs=0.02
    )

    residuals = []
    for item in (20, 23):
        row = table.iloc[item]
        chances = category_chances(
            "gpcm", row["discrimination"], row.filter(regex=r"step_\d$").dropna(), review.students["ability"]
        )
        values = np.arange(chances.shape[1])
        residuals.append(marks[:, item] - chances @ values)
        variance = chances @ values**2 - (chances @ values) ** 2
        assert row["infit"] == pytest.approx((residuals[-1] ** 2).sum() / variance.sum(), abs=1e-3)
        assert row["outfit"] == pytest.approx((residuals[-1] ** 2 / variance).mean(), abs=1e-3)
    pair = review.item_pairs.query("item_id == 'q20' and other_item_id == 'q23'")
    assert pair["q3"].item() == pytest.approx(np.corrcoef(residuals)[0, 1], abs=1e-3)

    curves = review.item_curves.assign(earned=lambda each: each["attempts"] * each["observed"]).groupby("item_id").sum()
    np.testing.assert_allclose(curves["earned"] / curves["attempts"], table["proportion_correct"], atol=2e-3)
    assert test["dimensions"] == 1
    assert not table[["miskeyed", "weak", "misfitting", "dependent"]].any(axis=None)
    assert review.students["person_fit"].std() == pytest.approx(1, abs=0.08)
    assert review.students["unusual"].mean() < 0.015


def test_a_second_dimension_a_dependent_pair_and_students_who_answer_backwards_are_found():
    rng = np.random.default_rng(0)
    difficulty, ability = (
        np.tile(np.linspace(-2, 2, 20), 2),
        rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 1500),
    )
    logits = 1.4 * (ability.repeat(20, axis=1) - difficulty)
    assert reviewed(log_of_matrix(draw_answers(rng, logits))).test_statistics["dimensions"].item() == 2

    logits = 1.4 * (ability[:, :1] - difficulty)
    logits[:20] = difficulty
    correct = draw_answers(rng, logits)
    correct[:, 11] = np.where(rng.random(1500) < 0.5, correct[:, 10], correct[:, 11])
    review = reviewed(log_of_matrix(correct))
    assert review.item_pairs.query("dependent")[["item_id", "other_item_id"]].to_numpy().tolist() == [
        ["q0010", "q0011"]
    ]
    assert review.students["unusual"][:20].mean() > 0.9


def test_dif_is_found_in_partial_credit():
    is_focal = np.arange(len(ABILITIES)) % 5 < 2
    marks = EXAM.marks(ABILITIES - 0.5 * is_focal)
    marks[:, 22] = EXAM.marks(ABILITIES - 1.1 * is_focal, seed=3)[:, 22]
    rows = EXAM.rows(marks)
    review = reviewed(read_responses(rows.assign(group=np.where(is_focal, "focal", "other").repeat(24))))
    assert review.bank_review.query("dif")["item_id"].tolist() == ["q22"]
    assert review.dif.set_index("item_id")["delta"]["q22"] < -1.5


def test_mantels_test_is_mantel_haenszel_with_two_categories_and_its_error_is_the_true_spread():
    rng = np.random.default_rng(0)
    two = rng.integers(20, 60, (2, 5, 8, 2))
    ours, theirs = mantel(*two, np.tile([0.0, 1.0], (5, 1))), mantel_haenszel(*two)
    np.testing.assert_allclose(ours["delta"], theirs["delta"])
    np.testing.assert_allclose(ours["delta_se"], theirs["delta_se"], rtol=0.03)
    chances = category_chances("grm", 1.0, [-1, 0, 1], np.linspace(-1, 1, 10))
    many = mantel(*rng.multinomial(15, chances, (2, 2000, 10)), np.tile(np.linspace(0, 1, 4), (2000, 1)))
    assert many["delta_se"].mean() == pytest.approx(many["delta"].std(), rel=0.08)
    assert stats.kstest(many["p_value"], "uniform").pvalue > 0.01


def test_options_have_their_shares_and_curves_and_a_wrong_key_is_corrected():
    sheet = chosen_options(600, 20)
    sheet.iloc[:50, 0] = sheet.iloc[:50, 0].str.lower()
    keys = pd.DataFrame({"item_id": sheet.columns, "key": ["A", "C", *"A" * 18]})
    review = reviewed(read_responses(sheet.reset_index(), items=keys))
    options = review.options.query("item_id == 'Q1'").set_index("option")
    assert options["share"].to_dict() == pytest.approx(sheet["Q1"].str.upper().value_counts(normalize=True).to_dict())
    assert options["is_key"].tolist() == (options["option_rest"] > 0).tolist() == [True, False, False, False]
    curves = review.option_curves.query("item_id == 'Q1'").pivot(index="ability", columns="option", values="share")
    np.testing.assert_allclose(curves.sum(axis=1), 1, atol=1e-5)
    assert curves["A"].iloc[-1] > curves["A"].iloc[0] + 0.5
    assert review.bank_review.set_index("item_id")["likely_key"].dropna().to_dict() == {"Q2": "A"}


def test_swapped_keys_of_a_real_exam_are_put_right(real_data):
    keys = pd.read_csv(real_data / "exam_swesat/items.csv", dtype=str)
    rng, swapped = np.random.default_rng(0), keys.copy()
    for row in rng.choice(len(keys), 16, replace=False):
        swapped.loc[row, "key"] = rng.choice(sorted(set(keys["key"]) - {keys["key"][row]})[:3])
    table = reviewed(read_responses(real_data / "exam_swesat/answers.csv", items=swapped)).bank_review
    flagged = table.sort_values("item_id").assign(key=keys["key"].to_numpy()).query("miskeyed or likely_key.notna()")
    assert len(flagged) >= 14
    assert (flagged["likely_key"] == flagged["key"]).mean() >= 0.9


def test_a_teacher_gets_classical_figures_and_no_more_from_a_class(tmp_path):
    sheet = chosen_options(25, 12, seed=1).rename(columns={"Q3": "=Q3"})
    pd.concat([pd.DataFrame([["A"] * 12], ["KEY"], sheet.columns), sheet]).rename_axis("student").to_csv(
        tmp_path / "class.csv"
    )
    result = uats("run", "class.csv", "--until", "calibration", cwd=tmp_path)
    assert f"The mean total is {(sheet == 'A').sum(axis=1).mean():.1f} of 12 marks" in result.stdout, result.stderr
    assert "Cronbach's alpha" in result.stdout
    assert "marginal reliability" not in result.stdout
    table = pd.read_csv(tmp_path / "output/class/item_analysis.csv").set_index("item_id")
    assert table.index.tolist() == ["'=Q3", *sheet.columns.drop("=Q3")]
    np.testing.assert_allclose(table["proportion_correct"][1:], (sheet == "A").mean().drop("=Q3"), atol=1e-4)
    assert table[["infit", "likely_key"]].isna().all(axis=None)
    assert not table[["miskeyed", "misfitting", "dependent"]].any(axis=None)
    assert pd.read_csv(tmp_path / "output/class/options.csv").query("is_key")["option"].eq("A").all()
