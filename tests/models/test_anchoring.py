import numpy as np
import pandas as pd
import pytest
import torch

from tests.designs import Exam, adaptive
from tests.helpers import log_of_matrix
from uats_pipeline import UatsError, calibrate
from uats_pipeline.errors import UnlinkedScalesWarning

PARAMETERS = ["discrimination", "difficulty"]


def standard(rng, students):
    ability = rng.normal(size=students)
    return (ability - ability.mean()) / ability.std()


def test_the_fit_is_the_maximum_of_the_likelihood_with_the_anchors_fixed():
    rng = np.random.default_rng(0)
    exam = Exam.draw(rng, 16)
    anchor = calibrate(log_of_matrix(exam.answers(rng, standard(rng, 20_000))[:, :10]))
    answers = exam.answers(rng, rng.normal(0.5, 1.2, 3000))
    bank = calibrate(log_of_matrix(answers), anchor=anchor, prior=None, tolerance=1e-5)
    correct, grid = torch.tensor(answers), torch.linspace(-6, 6, 81, dtype=torch.float64)
    fixed = torch.tensor(anchor.parameters[PARAMETERS].to_numpy())

    def negative_log_likelihood(values):
        slope, difficulty = torch.cat([fixed, values[2:].view(-1, 2)]).T[..., None]
        chance = (slope * (values[0] + values[1] * grid - difficulty)).sigmoid()
        joint = correct @ chance.log() + (1 - correct) @ (1 - chance).log() + (-(grid**2) / 2).log_softmax(0)
        return -joint.logsumexp(1).sum()

    fitted = torch.tensor([bank.cohort.mean, bank.cohort.sd, *bank.parameters[PARAMETERS][10:].to_numpy().ravel()])
    hessian = torch.autograd.functional.hessian(negative_log_likelihood, fitted)
    newton_step = torch.linalg.solve(hessian, torch.autograd.functional.jacobian(negative_log_likelihood, fitted))
    assert newton_step.abs().max() < 2e-3
    pd.testing.assert_frame_equal(bank.parameters[:10], anchor.parameters)


@pytest.mark.parametrize(("model", "options"), [("1pl", {}), ("2pl", {}), ("3pl", {}), ("mirt", {"dimensions": 3})])
def test_an_adaptive_log_gives_the_cohort_the_new_items_and_the_drifted_ones(model, options):
    rng = np.random.default_rng(1)
    exam = Exam.draw(rng, 60, slope_sd=0.25 * (model != "1pl"), guessing=0.18 * (model == "3pl"))
    anchor = calibrate(log_of_matrix(exam.answers(rng, standard(rng, 4000))[:, :50]), model, **options)
    known = Exam(exam.slope[:50], exam.difficulty[:50], exam.guessing)
    moved = np.argsort(-known.information(np.array([0.5]))[0])[[1, 4]]
    later = Exam(exam.slope, exam.difficulty - np.isin(np.arange(60), moved) * 0.8 / exam.slope, exam.guessing)
    answers = later.answers(rng, 0.5 + 1.1 * standard(rng, 3000))
    answers[:, :50] = adaptive(rng, known, answers[:, :50])
    bank = calibrate(log_of_matrix(answers), anchor=anchor)
    table, drift = bank.parameters, bank.cohort.drift.query("drifted")

    assert (bank.cohort.mean, bank.cohort.sd) == pytest.approx((0.5, 1.1), abs=0.06)
    found = drift["item_id"].str[1:].astype(int)
    assert set(moved) <= set(found)
    assert len(found) <= 3
    assert (drift["shift"][found.isin(moved)] > 0.4).all()
    refitted = [*moved, *range(50, 60)]
    assert (table["difficulty"] - later.difficulty)[refitted].abs().mean() < 0.12
    assert table["discrimination"][50:].mean() == pytest.approx(exam.slope[50:].mean(), rel=0.1)
    assert (table["discrimination"].std() < 1e-6) == (model == "1pl")
    stable = np.setdiff1d(range(50), found)
    for name, weights in anchor.weights.items():
        assert bank.weights[name][stable].equal(weights[stable])


def test_drift_too_slight_for_one_small_cohort_is_found_over_several():
    rng = np.random.default_rng(0)
    exam = Exam.draw(rng, 30)
    anchor = bank = calibrate(log_of_matrix(exam.answers(rng, standard(rng, 5000))))
    moved = np.abs(exam.difficulty).argmin()
    later = Exam(exam.slope, exam.difficulty - (np.arange(30) == moved) * 0.6 / exam.slope)
    alone, in_turn = [], []
    for _ in range(12):
        log = log_of_matrix(later.answers(rng, rng.normal(size=30)))
        bank = calibrate(log, anchor=bank)
        alone.append(calibrate(log, anchor=anchor).cohort.drift["drifted"][moved])
        in_turn.append(bank.cohort.drift["drifted"][moved])
    assert any(in_turn)
    assert np.mean(alone) < 0.2


def test_what_cannot_be_anchored_is_explained(bank_of, small_log):
    answers = Exam.draw(rng := np.random.default_rng(0), 8).answers(rng, rng.normal(size=80))
    anchor = calibrate(log_of_matrix(answers[:, :4]))
    for call, words in [
        (lambda: calibrate(small_log, anchor=anchor), "no answer to any item of the anchor"),
        (lambda: calibrate(small_log, "3pl", anchor=bank_of("2pl")), "is a 2pl bank"),
        (lambda: calibrate(small_log, anchor=bank_of("neuralcdm")), "cannot be an anchor"),
        (lambda: calibrate(small_log, anchor=anchor.parameters), "not a DataFrame"),
    ]:
        with pytest.raises(UatsError, match=words):
            call()
    answers[:40, 4:] = answers[40:, :4] = np.nan
    with pytest.warns(UnlinkedScalesWarning, match="q0004, q0005, q0006, q0007 to the anchor"):
        calibrate(log_of_matrix(answers), anchor=anchor)
