"""Logs in which who met an item depends on its difficulty, and logs with items that tell nothing."""

import numpy as np
import pytest

from tests.designs import DESIGNS, Exam, recovery
from tests.helpers import BANKS, log_of_matrix
from uats_pipeline import calibrate


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("model", [name for name in BANKS if " " not in name])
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
