"""Logs in which who met an item depends on its difficulty, and logs with items that tell nothing."""

import numpy as np
import pytest

from tests.designs import DESIGNS, Exam
from tests.helpers import log_of_matrix
from uats_pipeline import calibrate, read_responses
from uats_pipeline.evaluation.full_record import full_record_abilities
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.registry import MODELS


def recovery(model, design, students, seed):
    """The mean slope over the true one, and how many of 1,000 new students' 95% intervals hold their ability."""
    rng = np.random.default_rng(seed)
    exam = Exam.draw(rng, 80, slope_sd=0.25 * (model != "1pl"), guessing=0.18 * (model == "3pl"))
    ability = rng.normal(size=students + 1000)
    ability = (ability - ability[:students].mean()) / ability[:students].std()
    seen = DESIGNS[design](rng, exam, exam.answers(rng, ability))
    is_met = ~np.isnan(seen[:students]).all(0)
    log, new = log_of_matrix(seen[:students, is_met]), log_of_matrix(seen[students:, is_met])
    items = log.items.assign(skills=[f"skill {number % 3}" for number in range(len(log.items))])
    bank = calibrate(read_responses(log.responses, items), model)
    estimate, error = full_record_abilities(bank.response_model(), ResponseMatrix.from_tables(new.responses, log.items))
    assert bank.convergence.converged
    slope = bank.parameters["discrimination"].mean() / exam.slope[is_met].mean()
    return slope, (np.abs(estimate - ability[students:]) < 1.96 * error).mean()


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("model", list(MODELS))
def test_slopes_and_intervals_are_right_for_a_few_hundred_students(model, design):
    # A hundred answers to each item are too few to tell the 3PL's guessing from flat slopes.
    students = 2000 if (model, design) == ("3pl", "booklets") else 300
    slope, coverage = np.mean([recovery(model, design, students, seed) for seed in range(5)], axis=0)
    assert slope == pytest.approx(1, abs=0.1)
    assert 0.93 <= coverage <= 0.97


@pytest.mark.parametrize("model", ["1pl", "2pl", "3pl", "mirt"])
@pytest.mark.parametrize(("students", "items", "alike"), [(200, 12, 4), (2000, 60, 50), (20_000, 12, 4)])
def test_many_items_that_all_get_right_or_wrong_converge_and_are_flagged(model, students, items, alike):
    rng = np.random.default_rng(0)
    for outcome, flag in enumerate(["all wrong", "all correct"]):
        answers = Exam.draw(rng, items).answers(rng, rng.normal(size=students))
        answers[:, :alike] = outcome
        bank = calibrate(log_of_matrix(answers), model)
        assert bank.convergence.converged
        assert (bank.parameters["flag"] == flag).tolist() == [True] * alike + [False] * (items - alike)
