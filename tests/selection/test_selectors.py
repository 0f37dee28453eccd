import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import expit

from tests.helpers import make_selector, whole_bank_pool
from uats_pipeline import simulate
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.selection.loss_reduction import ExpectedLossReduction
from uats_pipeline.selection.uats import UatsSelector
from uats_pipeline.stopping.fixed_length import FixedLength


def after_three_answers(model, selector):
    test = AdaptiveTest(model, selector, FixedLength(3))
    *_, last = test.run(whole_bank_pool(2, 60), lambda slots: torch.tensor([[1.0], [0.0]]))
    return test, last


@pytest.mark.parametrize("model", ["2pl", "3pl"])
def test_fisher_picks_the_brute_force_maximum(bank_of, model):
    table = bank_of(model).parameters.set_index("item_id")
    a, b, c = table["discrimination"], table["difficulty"], table.get("guessing", 0)
    for _, test in simulate(bank_of(model), abilities=[-2, 0, 1.5], test_length=10).traces.groupby("test"):
        for step, estimate in enumerate([0, *test["ability"][:-1]]):
            chance = c + (1 - c) * expit(a * (estimate - b))
            information = a**2 * (1 - chance) / chance * ((chance - c) / (1 - c)) ** 2
            assert information.drop(test["item_id"][:step]).idxmax() == test["item_id"].iloc[step]


def test_fisher_in_several_dimensions_maximises_the_determinant(bank_of):
    bank = bank_of("mirt")
    test, last = after_three_answers(*make_selector("fisher", bank))
    loadings, intercept = bank.weights["loadings"].double(), bank.weights["intercept"]
    for student, pick in enumerate(test.choose(last)[0][:, 0]):
        chance = (loadings @ last.belief.mean[student].double() + intercept).sigmoid()
        precision = last.belief.covariance[student].double().inverse()
        gains = torch.stack(
            [(precision + p * (1 - p) * a.outer(a)).logdet() for p, a in zip(chance, loadings, strict=True)]
        )
        assert pick == gains.masked_fill(~last.eligible[student], -torch.inf).argmax()


def test_the_strong_start_tracks_the_exact_fall_in_the_banks_log_loss(bank_of):
    bank = bank_of("mirt")
    model, _ = parts = make_selector("random", bank)
    belief = after_three_answers(*parts)[1].belief
    everything = torch.arange(60)[None]
    shares = torch.tensor((bank.parameters["responses"] / bank.parameters["responses"].sum()).to_numpy()).float()
    chance = model.predict(belief, everything)

    def loss_after(item, outcome):
        after = model.update(belief, torch.full((2, 1), item), torch.full((2, 1), outcome), torch.ones(2, 1))
        return torch.distributions.Bernoulli(model.predict(after, everything)).entropy() @ shares

    now = torch.distributions.Bernoulli(chance).entropy() @ shares
    exact = torch.stack(
        [now - chance[:, j] * loss_after(j, 1.0) - (1 - chance[:, j]) * loss_after(j, 0.0) for j in range(60)], 1
    )
    np.testing.assert_allclose(
        ExpectedLossReduction(SelectorContext(bank, model, 0))(belief, everything), exact, rtol=0.15
    )


def test_untrained_uats_is_its_strong_start(bank_of):
    context = SelectorContext(bank_of("mirt"), bank_of("mirt").response_model(), 0)
    test, last = after_three_answers(context.model, UatsSelector(context))
    gain = ExpectedLossReduction(context)(last.belief, last.pool.items)
    assert test.choose(last)[0][:, 0].tolist() == gain.masked_fill(~last.eligible, -1).argmax(1).tolist()


def test_random_picks_are_uniform_and_follow_the_seed(bank_of):
    first, again, other = (
        simulate(bank_of("2pl"), "random", abilities=np.zeros(6000), test_length=1, seed=seed).traces["item_id"]
        for seed in (0, 0, 1)
    )
    assert first.nunique() == 60
    assert stats.chisquare(first.value_counts()).pvalue > 0.001
    assert first.equals(again)
    assert (first == other).mean() < 0.03
