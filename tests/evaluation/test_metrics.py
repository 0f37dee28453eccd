import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

from uats_pipeline.evaluation.comparison import compare, questions_to_match
from uats_pipeline.evaluation.diagnostics import reliability
from uats_pipeline.evaluation.intervals import interval, resampled_means, resampled_metrics
from uats_pipeline.evaluation.methods import REFERENCE, Method
from uats_pipeline.evaluation.metrics import metrics_by_length


def noisy_predictions(noise, students=300):
    rng = np.random.default_rng(0)
    student = np.repeat(np.arange(students), rng.geometric(0.1, students))
    logit = rng.normal(size=students)[student] + rng.normal(size=len(student))
    table = pd.DataFrame({"student_id": student, "correct": rng.random(len(student)) < expit(logit), "after_0": 0.5})
    return table.assign(after_1=expit(logit + noise * rng.normal(size=students)[student]))


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans(), st.sampled_from([0.1, 0.3, 0.5, 0.8])), min_size=2))
def test_metrics_agree_with_scikit_learn(rows):
    table = pd.DataFrame(rows, columns=["student_id", "correct", "after_0"])
    assume(table["correct"].nunique() == 2)
    truth, chance = table["correct"], table["after_0"]
    per_student = [
        log_loss(own["correct"], own["after_0"], labels=[False, True]) for _, own in table.groupby("student_id")
    ]
    expected = {
        "accuracy": accuracy_score(truth, chance >= 0.5),
        "auc": roc_auc_score(truth, chance),
        "log_loss": log_loss(truth, chance),
        "student_log_loss": np.mean(per_student),
    }
    assert metrics_by_length(table).iloc[0][list(expected)].to_dict() == pytest.approx(expected)
    assert {name: values[0, 0] for name, values in resampled_metrics(table, 0, 2).items()} == pytest.approx(expected)


def test_paired_intervals_agree_with_a_plain_bootstrap_over_students():
    better, worse = noisy_predictions(0.3), noisy_predictions(0.8)
    rng = np.random.default_rng(1)
    plain = []
    for _ in range(500):
        weights = np.bincount(rng.integers(300, size=300), minlength=300)[better["student_id"]]
        aucs = [roc_auc_score(table["correct"], table["after_1"], sample_weight=weights) for table in (better, worse)]
        plain.append([aucs[0], aucs[0] - aucs[1]])
    ours, theirs = (resampled_metrics(table, 0)["auc"][:, 1] for table in (better, worse))
    expected = np.quantile(plain, [0.025, 0.975], axis=0)
    np.testing.assert_allclose(interval(ours)[1:], expected[:, 0], atol=0.004)
    np.testing.assert_allclose(interval(ours - theirs)[1:], expected[:, 1], atol=0.003)


def test_questions_to_match_interpolates_or_is_not_reached():
    curves = np.array([[0.5, 0.6, 0.7, 0.8]] * 4)
    references = np.linspace(0.3, [0.675, 0.8, 0.81, 0.4], 4).T
    assert questions_to_match(curves, references).tolist() == pytest.approx([1.75, 3, np.inf, 0])


def test_a_reference_that_touches_its_last_value_early_gives_no_saving_away():
    noise = np.random.default_rng(0).random((50, 10))
    assert questions_to_match(noise, noise) == pytest.approx(9)
    sooner, later, reference = [0.5, 0.7, 0.7, 0.7, 0.7], [0.5, 0.5, 0.5, 0.7, 0.7], [0.5, 0.6, 0.7, 0.8, 0.7]
    assert questions_to_match(np.array([sooner, later]), np.array([reference] * 2)).tolist() == pytest.approx([3, 4])


def test_a_comparison_pairs_every_method_with_the_reference():
    copy, worse = Method("2pl", "copy"), Method("2pl", "worse")
    tables = {REFERENCE: noisy_predictions(0.3), copy: noisy_predictions(0.3), worse: noisy_predictions(1.5)}
    result = compare(tables.items(), pd.DataFrame(columns=["model", "selector", "fold"]), seed=0)
    gaps = result.differences.query("baseline_selector == 'fisher' and metric == 'auc' and questions == 1")
    assert gaps.set_index("selector").loc["copy", ["value", "low", "high"]].tolist() == [0, 0, 0]
    assert gaps.set_index("selector").loc["worse", "high"] < 0
    assert result.questions_to_match["value"].tolist() == [1, np.inf]


def test_reliability_tells_true_chances_from_overconfident_ones():
    gaps = [
        (lambda bins: (bins["predicted"] - bins["observed"]).abs().max())(reliability(noisy_predictions(noise, 3000)))
        for noise in (0, 2)
    ]
    assert gaps[0] < 0.03
    assert gaps[1] > 0.1


def test_among_very_many_students_the_interval_still_has_the_textbook_width():
    """The values rise with the ids, so sets of students that were not random would narrow it."""
    values = pd.DataFrame({"value": np.sort(np.random.default_rng(0).exponential(size=65_000))})
    estimate, low, high = interval(resampled_means(values, pd.Series(values.index), seed=0))[:, 0]
    assert estimate == pytest.approx(values["value"].mean())
    assert high - low == pytest.approx(2 * 1.96 * values["value"].sem(), rel=0.1)
