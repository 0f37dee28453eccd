from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize

from tests.helpers import BANKS, CPU, ONE_DIMENSION, draw_answers, log_of_matrix, make_selector, scramble
from uats_pipeline import calibrate, read_responses, simulate_log
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.evaluation.folds import assign_folds, students_in_role
from uats_pipeline.evaluation.intervals import interval, resampled_metrics
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.papers.theorems import SoftProblem
from uats_pipeline.selection.uats import UatsSelector
from uats_pipeline.simulation.batches import replay_batches
from uats_pipeline.simulation.query import query_flags
from uats_pipeline.simulation.replay import Replay
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.training.bilevel import uats_search
from uats_pipeline.training.early_stopping import Training
from uats_pipeline.training.objective import descend, query_loss
from uats_pipeline.training.settings import UatsSettings
from uats_pipeline.training.validation import Validation

LENGTH = 8


def midway(bank, matrix):
    """In float64: a batch three questions into its tests."""
    model = bank.response_model(dtype=torch.float64)
    selector = UatsSelector(SelectorContext(bank, model, 0), shortlist=6)
    scramble(selector.network)
    batch = replay_batches(matrix, query_flags(matrix, 0), LENGTH, CPU, max_students=10)[5]
    steps = AdaptiveTest(model, selector, FixedLength(LENGTH)).run(batch.pool, batch.answer)
    return model, selector, batch, next(islice(steps, 3, None))


@pytest.mark.parametrize("inner", ["steps", "model"])
@pytest.mark.parametrize("name", BANKS)
def test_the_hypergradient_matches_finite_differences(bank_of, small_matrix, name, inner):
    model, selector, batch, before = midway(bank_of(name), small_matrix)
    parameters = list(selector.network.parameters())

    def soft_loss():
        slots, alpha = selector.structure_weights(before)
        candidates, answers = batch.pool.items_at(slots), batch.answer(slots)
        return query_loss(model, before, candidates, answers, alpha.softmax(1), batch.query, UatsSettings(inner=inner))

    gradient = torch.nn.utils.parameters_to_vector(torch.autograd.grad(soft_loss(), parameters, materialize_grads=True))
    start = torch.nn.utils.parameters_to_vector(parameters).detach()
    for direction in torch.randn(3, len(start), dtype=torch.float64, generator=torch.Generator().manual_seed(0)):
        losses = []
        for sign in (1, -1):
            torch.nn.utils.vector_to_parameters(start + sign * 1e-6 * direction, parameters)
            losses.append(soft_loss().item())
        assert (losses[0] - losses[1]) / 2e-6 == pytest.approx(float(gradient @ direction), rel=1e-5)
        assert abs(gradient @ direction) > 1e-3


def test_the_inner_steps_head_for_the_posterior_mode(bank_of, small_matrix):
    bank = bank_of("2pl")
    model, _, _, before = midway(bank, small_matrix)
    nothing = torch.zeros(10, 1, dtype=torch.float64)
    reached = descend(model, before, nothing.long(), nothing, nothing, UatsSettings(inner_steps=60))
    for items, answers, ability in zip(before.asked_items.numpy(), before.answers.numpy(), reached, strict=True):
        slope, difficulty = bank.parameters[["discrimination", "difficulty"]].to_numpy()[items].T
        signed = (2 * answers - 1) * slope
        mode = optimize.minimize_scalar(
            lambda t, s=signed, b=difficulty: t**2 / 2 + np.logaddexp(0, -s * (t - b)).sum()
        )
        assert float(ability) == pytest.approx(mode.x, abs=1e-5)


def trained_on(log, **settings):
    """The history, the trained selector's model and selector, the bank, and a replay of the test students."""
    everyone = ResponseMatrix.from_log(log)
    folds = assign_folds(everyone, 1, 0)
    training, validation, test = (
        students_in_role(everyone, folds, 0, role) for role in ("train", "validation", "test")
    )
    bank = calibrate(training)
    search = uats_search(SelectorContext(bank, bank.response_model(), 0), UatsSettings(**settings))
    history = Training(search, training, LENGTH, Validation(validation, LENGTH, 0, CPU)).run()
    return history, (search.model, search.selector), bank, Replay(test, query_flags(test, 0), LENGTH, CPU)


def auc_gain(replay, parts, baseline):
    aucs = [
        resampled_metrics(replay.run(AdaptiveTest(*each, FixedLength(LENGTH))).predictions, 0)["auc"][:, -1]
        for each in (parts, baseline)
    ]
    return interval(aucs[0] - aucs[1])


def test_from_a_blank_start_it_reaches_fishers_auc():
    log = simulate_log(students=3000, items=80, responses_per_student=None, **ONE_DIMENSION)
    history, trained, bank, replay = trained_on(log, start="blank", learning_rate=3e-3, max_epochs=6)
    fisher = make_selector("fisher", bank)
    blank = trained[0], UatsSelector(SelectorContext(bank, trained[0], 0), start="blank")
    assert auc_gain(replay, blank, fisher)[2] < -0.002
    assert auc_gain(replay, trained, fisher)[0] > -0.002
    assert history.query("chosen")["epoch"].item() > 0


def test_it_beats_its_strong_start_where_a_feature_reveals_what_the_model_misses():
    """One passage's items share a nuisance ability. The 2PL takes them for the best items; their skill tells."""
    rng = np.random.default_rng(0)
    ability, nuisance = rng.normal(size=(2, 3000, 1))
    logits = 1.3 * (ability - rng.normal(0, 0.6, 70))
    logits[:, :12] = 2.5 * (0.7 * ability + 0.7 * nuisance)
    log = log_of_matrix(draw_answers(rng, logits))
    items = log.items.assign(skills=["passage"] * 12 + [f"topic {index % 20}" for index in range(58)])
    _, trained, bank, replay = trained_on(read_responses(log.responses, items=items), max_epochs=8)
    assert auc_gain(replay, trained, (trained[0], UatsSelector(SelectorContext(bank, trained[0], 0))))[1] > 0.003


def test_training_repeats_exactly(small_log):
    first, again = (trained_on(small_log, max_epochs=2)[0] for _ in range(2))
    pd.testing.assert_frame_equal(first, again, check_exact=True)


def test_the_hypergradients_error_falls_geometrically_and_its_norm_stays_bounded(bank_of, small_matrix):
    bank = bank_of("2pl")
    search = uats_search(SelectorContext(bank, bank.response_model(dtype=torch.float64), 0), UatsSettings())
    batch = replay_batches(small_matrix, query_flags(small_matrix, 0), LENGTH, CPU, max_students=100)[1]
    problem = SoftProblem(search, batch, LENGTH)
    errors = problem.gradient_errors()["error"].to_numpy()
    assert (errors[6:] < 0.7 * errors[5:-1]).all()
    assert errors[-1] < 1e-4
    descent = problem.descent()
    assert descent["running_mean"].between(descent["bound"] / 8, descent["bound"]).all()
    assert descent["running_mean"].max() < 1e-2


def test_on_a_one_dimensional_model_it_balances_two_sides_of_a_subject_that_no_skill_names():
    rng, side = np.random.default_rng(0), np.repeat([1, -1], 30)
    ability, lean = rng.normal(size=(2, 3000, 1))
    logits = 1.8 * (ability + 0.6 * side * lean - rng.normal(0, 0.6, 60))
    _, trained, bank, replay = trained_on(log_of_matrix(draw_answers(rng, logits)), max_epochs=2)
    fisher = make_selector("fisher", bank)
    traces = (replay.run(AdaptiveTest(*each, FixedLength(LENGTH))).traces for each in (trained, fisher))
    ours, theirs = (
        (2 * (each["item_id"] < "q0030") - 1).groupby(each["student_id"]).sum().abs().mean() for each in traces
    )
    assert ours < 0.6 * theirs
    assert auc_gain(replay, trained, fisher)[1] > 0
