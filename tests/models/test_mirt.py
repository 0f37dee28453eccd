import numpy as np
import pytest
import torch
from scipy.special import expit

from tests.helpers import CPU, draw_answers, log_of_matrix, make_test
from uats_pipeline import calibrate, read_responses, simulate_log
from uats_pipeline.errors import ConvergenceWarning
from uats_pipeline.evaluation.folds import assign_folds, students_in_role
from uats_pipeline.evaluation.metrics import log_losses
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.mirt.gaussian_model import GaussianModel
from uats_pipeline.models.mirt.uncertain_answer import UncertainAnswer
from uats_pipeline.simulation.query import query_flags
from uats_pipeline.simulation.replay import Replay


@pytest.mark.parametrize("guessing", [None, 0.25])
@pytest.mark.parametrize("correct", [0.0, 1.0])
def test_one_update_matches_the_moments_of_the_true_posterior(guessing, correct):
    loadings = np.array([1.2, -0.6])
    samples = np.random.default_rng(0).normal(size=(400_000, 2))
    chance = (guessing or 0) + (1 - (guessing or 0)) * expit(samples @ loadings + 0.4)
    weights = chance if correct else 1 - chance

    model = GaussianModel(
        torch.tensor(loadings[None]), torch.tensor([0.4]).double(), guessing and torch.tensor([guessing])
    )
    belief = model.update(model.prior(1), torch.tensor([[0]]), torch.tensor([[correct]]), torch.ones(1, 1))
    np.testing.assert_allclose(belief.mean[0], np.average(samples, 0, weights), atol=0.035)
    np.testing.assert_allclose(belief.covariance[0], np.cov(samples.T, aweights=weights), atol=0.035)
    assert float(model.predict(model.prior(1), torch.tensor([[0]]))) == pytest.approx(chance.mean(), abs=0.005)


@pytest.mark.parametrize("correct", [0.0, 1.0])
def test_score_and_curvature_are_derivatives_of_the_log_chance(correct):
    mean = torch.linspace(-4, 4, 9, dtype=torch.float64, requires_grad=True)
    answer = UncertainAnswer(mean, *torch.tensor([0.8, 0.2], dtype=torch.float64))
    (first,) = torch.autograd.grad(
        (answer.chance if correct else 1 - answer.chance).log().sum(), mean, create_graph=True
    )
    (second,) = torch.autograd.grad(first.sum(), mean)
    torch.testing.assert_close(answer.score(torch.tensor(correct)), first)
    torch.testing.assert_close(answer.curvature(torch.tensor(correct)), -second)


def test_two_dimensions_are_recovered_with_no_skills_given():
    rng = np.random.default_rng(1)
    loadings = np.stack([rng.uniform(0.9, 1.5, 40), np.tile([0.8, -0.8], 20)], axis=1)
    log = log_of_matrix(draw_answers(rng, rng.normal(size=(3000, 2)) @ loadings.T + rng.normal(size=40)))
    fitted = calibrate(log, "mirt", dimensions=4).weights["loadings"].numpy()
    assert np.abs(fitted @ fitted.T - loadings @ loadings.T).mean() < 0.15
    assert np.corrcoef(fitted[:, 0], loadings[:, 0])[0, 1] > 0.85
    assert np.abs(fitted[:, 2:]).mean() < 0.1


def test_an_unseen_item_takes_its_skills_mean():
    rng = np.random.default_rng(2)
    easiness = np.tile([1.5, -1.5], 15)
    correct = draw_answers(rng, rng.normal(size=(400, 1)) + easiness)
    correct[:, :2] = np.nan
    responses = log_of_matrix(correct).responses
    items = log_of_matrix(np.ones((1, 30))).items.assign(skills=np.tile(["easy", "hard"], 15))
    intercepts = calibrate(read_responses(responses, items=items), "mirt").weights["intercept"]
    np.testing.assert_allclose(intercepts[:2], easiness[:2], atol=0.3)


@pytest.mark.parametrize(("skill_sd", "least_gain"), [(0.9, 0.01), (0.0, -0.002)])
def test_it_beats_the_2pl_where_skills_differ_and_keeps_up_where_they_do_not(skill_sd, least_gain):
    everyone = ResponseMatrix.from_log(
        simulate_log(students=1600, items=100, responses_per_student=60, skill_sd=skill_sd)
    )
    training, held_out = (everyone.of_students(everyone.student_ids[part::2]) for part in (0, 1))
    replay = Replay(held_out, query_flags(held_out, 0), 20, CPU)
    losses = {}
    for name in ("2pl", "mirt"):
        chances, outcomes, _ = replay.predict(make_test("fisher", calibrate(training, name), 20))
        losses[name] = log_losses(chances[-1], outcomes.credit).mean()
    assert losses["2pl"] - losses["mirt"] > least_gain


def test_a_fit_that_runs_away_ends_as_not_converged_and_not_as_a_crash():
    everyone = ResponseMatrix.from_log(simulate_log(students=300, items=20_000, responses_per_student=2000, seed=3))
    few = students_in_role(everyone, assign_folds(everyone, 1, 0), 0, "train")
    with pytest.warns(ConvergenceWarning, match="ran away"):
        assert not calibrate(few, "mirt", dimensions=8, residual_sd=0.05).convergence.converged
