"""What every entry of the model registry promises."""

import numpy as np
import pytest
import torch

from tests.helpers import answers_of
from uats_pipeline import calibrate, read_responses, simulate_log
from uats_pipeline.models.registry import MODELS

pytestmark = pytest.mark.parametrize("name", list(MODELS))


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
    chance = model.linearize(model.prior(1).mean, items)[0].sigmoid()
    correct = (torch.rand(chance.shape, generator=torch.Generator().manual_seed(0)) < chance).float()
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
    items = torch.tensor([[0, 7, 20]])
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


def test_row_order_and_the_global_seed_do_not_change_the_bank(name, bank_of, small_log):
    torch.manual_seed(99)
    shuffled = read_responses(small_log.responses.sample(frac=1, random_state=5), items=small_log.items)
    assert answers_of(shuffled) == answers_of(small_log)
    columns = ["discrimination", "difficulty"]
    np.testing.assert_allclose(
        calibrate(shuffled, name).parameters[columns], bank_of(name).parameters[columns], atol=1e-4
    )
    assert np.corrcoef(bank_of(name).parameters["difficulty"], small_log.true_items["difficulty"])[0, 1] > 0.85


def test_degenerate_items_are_finite_and_flagged(name, small_log):
    responses = small_log.responses.copy()
    responses.loc[responses["item_id"] == "q01", "correct"] = 1
    responses.loc[responses["item_id"] == "q02", "correct"] = 0
    table = calibrate(read_responses(responses[responses["item_id"] != "q03"], items=small_log.items), name).parameters
    assert np.isfinite(table[["discrimination", "difficulty"]]).all(axis=None)
    assert table["flag"][:4].tolist() == ["all correct", "all wrong", "no responses", ""]
    assert table["responses"][2] == 0
    assert table["difficulty"][0] < table["difficulty"][2] < table["difficulty"][1]


@pytest.mark.parametrize(("students", "items"), [(1, 5), (30, 1)])
def test_one_student_or_one_item_works(name, students, items):
    bank = calibrate(simulate_log(students=students, items=items, responses_per_student=None), name)
    assert answered(bank.response_model(), [[0]], [[1]]).ability.isfinite().all()
