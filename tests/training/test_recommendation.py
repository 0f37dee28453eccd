import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.helpers import ONE_DIMENSION, declare, run_steps
from uats_pipeline import simulate_log
from uats_pipeline.evaluation.intervals import interval, resampled_means
from uats_pipeline.evaluation.methods import REFERENCE, Method
from uats_pipeline.training.recommendation import chosen_method, recommend

RIVAL, RANDOM = Method("mirt", "uats"), Method("2pl", "random")


def losses(students, gain, seed=0):
    rng = np.random.default_rng(seed)
    standard = rng.normal(5, 1, students)
    values = {
        RANDOM: standard - rng.normal(1, 0.3, students),
        RIVAL: standard - rng.normal(gain, 0.3, students),
        REFERENCE: standard,
    }
    return {method: pd.DataFrame({"loss": loss, "responses": 10}) for method, loss in values.items()}


def test_the_p_value_is_a_paired_t_tests():
    tables = losses(60, 0.05)
    expected = stats.ttest_rel(tables[RIVAL]["loss"], tables[REFERENCE]["loss"], alternative="less").pvalue
    assert recommend(tables)["p_value"][1] == pytest.approx(expected)


@pytest.mark.parametrize(("students", "gain", "least", "most"), [(60, 0, 0, 0.09), (60, 0.2, 0.95, 1), (12, 1, 0, 0)])
def test_the_standard_is_left_only_on_evidence_and_never_for_random(students, gain, least, most):
    chosen = [chosen_method(recommend(losses(students, gain, seed))) for seed in range(100)]
    assert RANDOM not in chosen
    assert least <= chosen.count(RIVAL) / 100 <= most


def test_a_few_students_give_an_estimate_and_no_interval():
    values = pd.DataFrame({"value": [1.0, 2.0, 6.0]})
    np.testing.assert_equal(interval(resampled_means(values, pd.Series(["a"] * 3), 0))[:, 0], [3, np.nan, np.nan])


def test_a_small_one_dimensional_class_gets_the_standard_test_and_no_claim(tmp_path):
    log = simulate_log(students=60, items=20, responses_per_student=None, **ONE_DIMENSION)
    declare(tmp_path, log, folds=5, test_length=None, selectors=["random", "fisher"], mst={"designs": []})
    run_steps(tmp_path)
    choices = pd.read_parquet(tmp_path / "output/exam/evaluation/choices.parquet").query("chosen")
    assert set(choices["selector"]) == {"fisher"}
    assert "fewer" not in (tmp_path / "output/exam/evaluation.html").read_text()
