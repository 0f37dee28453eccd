"""What every entry of the model registry promises."""

import numpy as np
import pytest
import torch

from tests.helpers import BANKS, answers_of
from uats_pipeline import calibrate, read_responses, simulate_log
from uats_pipeline.models.interface import simulated_credit

pytestmark = pytest.mark.parametrize("name", BANKS)


@pytest.fixture
def log(name, small_log, mixed_log):
    return mixed_log if " " in name else small_log


def answered(model, items, correct, weights=None):
    items, correct = torch.tensor(items), torch.tensor(correct, dtype=torch.float32)
    return model.update(
        model.prior(len(items)), items, correct, torch.ones_like(correct) if weights is None else weights
    )


def test_the_prior_is_standard_normal_and_predicts_the_item_means(name, bank_of):
    bank = bank_of(name)
    model = bank.response_model()
    prior = model.prior(2)
    assert bank.convergence.converged
    torch.testing.assert_close(prior.mean, torch.zeros_like(prior.mean), atol=1e-5, rtol=0)
    torch.testing.assert_close(prior.covariance[0], torch.eye(prior.mean.shape[1]), atol=1e-5, rtol=0)
    chance = model.predict(prior, torch.arange(len(bank))[None])
    assert np.abs(chance[0].numpy() - bank.parameters["proportion_correct"]).mean() < 0.03


def test_right_answers_raise_ability_and_one_answer_leaves_much_doubt(name, bank_of):
    model = bank_of(name).response_model()
    one = answered(model, [[3], [3]], [[1], [0]])
    assert one.ability[0] > 0 > one.ability[1]
    assert (one.standard_error > 0.6).all()


def test_perfect_patterns_are_finite_and_rank_at_the_ends(name, bank_of):
    items = [list(range(60))] * 3
    belief = answered(bank_of(name).response_model(), items, [[1] * 60, [1] * 59 + [0], [0] * 60])
    assert belief.ability.isfinite().all()
    assert ((belief.standard_error > 0) & (belief.standard_error < 1)).all()
    assert belief.ability[0] > belief.ability[1] > belief.ability[2]


def test_two_thousand_answers_do_not_underflow(name, bank_of):
    model = bank_of(name).response_model()
    items = torch.arange(2000)[None] % 60
    luck = torch.rand(items.shape, generator=torch.Generator().manual_seed(0))
    correct = simulated_credit(model, model.prior(1).mean, items, luck)
    belief = model.update(model.prior(1), items, correct, torch.ones_like(correct))
    assert abs(belief.ability) < 0.4
    assert 0 < belief.standard_error < 0.35


def test_answers_that_arrive_together_have_no_order_and_weight_zero_is_no_answer(name, bank_of):
    weights = torch.tensor([[1.0, 1, 1, 0], [1, 0, 1, 1]])
    belief = answered(
        bank_of(name).response_model(), [[5, 9, 2, 7], [2, 30, 5, 9]], [[1, 0, 1, 1], [1, 0, 1, 0]], weights
    )
    torch.testing.assert_close(belief.mean[0], belief.mean[1])
    torch.testing.assert_close(belief.covariance[0], belief.covariance[1])


def test_linearize_gives_the_gradient_of_its_logit(name, bank_of):
    model = bank_of(name).response_model(dtype=torch.float64)
    ability = model.prior(1).mean + 0.3
    items = torch.tensor([[0, 6, 20]])
    by_autograd = torch.autograd.functional.jacobian(lambda at: model.linearize(at, items)[0][0], ability)[:, 0]
    torch.testing.assert_close(model.linearize(ability, items)[1][0], by_autograd)


def test_anticipate_foretells_the_mean_fall_in_variance(name, bank_of):
    model, items = bank_of(name).response_model(), torch.tensor([[4]])
    weight, direction = model.anticipate(model.prior(1), items)
    chance = model.predict(model.prior(1), items)[0, 0]
    after = answered(model, [[4], [4]], [[1], [0]]).standard_error.square()
    assert 1 - (chance * after[0] + (1 - chance) * after[1]) == pytest.approx(
        float(weight * direction[0, 0, 0] ** 2), rel=0.25
    )


def test_the_chances_of_the_marks_add_up_to_one_and_to_the_prediction(name, bank_of):
    model, items = bank_of(name).response_model(), torch.tensor([[2, 3, 6]])
    belief = answered(model, [[3, 4], [3, 4]], [[1 / 3, 1], [1, 0]])
    chances, shares = model.mark_chances(belief, items), model.mark_curves(belief.mean, items).shares
    torch.testing.assert_close(chances.sum(2), torch.ones(2, 3))
    torch.testing.assert_close((chances * shares.permute(1, 2, 0)).sum(2), model.predict(belief, items))


def test_row_order_and_the_global_seed_do_not_change_the_bank(name, bank_of, log, small_log):
    torch.manual_seed(99)
    shuffled = read_responses(log.responses.sample(frac=1, random_state=5), items=small_log.items)
    assert answers_of(shuffled) == answers_of(log)
    columns = ["discrimination", "difficulty"]
    np.testing.assert_allclose(
        calibrate(shuffled, bank_of(name).model).parameters[columns], bank_of(name).parameters[columns], atol=1e-4
    )
    assert np.corrcoef(bank_of(name).parameters["difficulty"], small_log.true_items["difficulty"])[0, 1] > 0.85


def test_degenerate_items_are_finite_and_flagged(name, log):
    responses = log.responses.copy()
    responses.loc[responses["item_id"] == "q01", ["correct", "score"]] = 1
    responses.loc[responses["item_id"] == "q02", ["correct", "score"]] = 0
    table = calibrate(
        read_responses(responses[responses["item_id"] != "q03"], items=log.items), name.split()[-1]
    ).parameters
    assert np.isfinite(table[["discrimination", "difficulty"]]).all(axis=None)
    assert table["flag"][:4].tolist() == ["all correct", "all wrong", "no responses", ""]
    assert table["responses"][2] == 0
    assert table["difficulty"][0] < table["difficulty"][2] < table["difficulty"][1]


@pytest.mark.parametrize(("students", "items"), [(1, 5), (30, 1)])
def test_one_student_or_one_item_works(name, students, items):
    rows = simulate_log(students=students, items=items, responses_per_student=None).responses.drop(columns="correct")
    rows["score"] *= 1 - 0.5 * (" " in name) * (rows.index % 2)
    bank = calibrate(read_responses(rows.assign(skill="all")), name.split()[-1])
    assert answered(bank.response_model(), [[0]], [[1]]).ability.isfinite().all()
