import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate

from uats_pipeline import UatsError
from uats_pipeline.stopping import Belief
from uats_pipeline.stopping.bama import true_level
from uats_pipeline.stopping.priors import PAPER_PRIORS

shapes = st.floats(0.3, 60)
beliefs = st.builds(Belief, shapes, shapes, shapes, st.floats(0.3, 500))


def test_the_check_values():
    means = [Belief(*values, tau=20).mean for values in [(3, 1, 2, 3), (2, 3, 1, 5), (7, 3, 4, 10)]]
    assert means == pytest.approx([0.652174, 0.239056, 0.587654], abs=1e-6)
    start = Belief(alpha=3, beta=1, n=2, gamma=3, tau=20)
    assert start.kl(start.update(correct=True, seconds=1.0)) == pytest.approx(0.02092, abs=1e-5)
    assert start.kl(start.update(False, 10)) == pytest.approx(0.22189, abs=1e-5)
    assert [prior.mean for prior in PAPER_PRIORS.values()] == pytest.approx([0.7, 0.3])
    assert true_level(np.array([0.9, 0.9, 0.5, 0.1]), [1, 0.1, 0.5, 0.1], 20) == pytest.approx(
        [0.855, 0.511, 0.45, 0.057], abs=1e-3
    )


def test_a_time_out_adds_tau_and_an_unknown_time_adds_nothing():
    start = Belief(3, 1, 2, 3, 20)
    assert start.update(True, 86_400) == start.update(True, float("inf")) == Belief(4, 1, 2, 23, 20)
    assert start.update(False) == Belief(3, 2, 2, 3, 20)
    assert Belief(3, 1, tau=None).update(True, 5).mean == 0.8


@pytest.mark.parametrize("values", [(3, 1, 2, 3), (2, 3, 1, 5), (1.5, 0.6, 0.7, 0.5), (40, 6, 45, 90)])
def test_the_closed_forms_agree_with_monte_carlo(values):
    belief, rng, count = Belief(*values), np.random.default_rng(0), 10**6
    accuracy, speed = rng.beta(*values[:2], count), rng.gamma(values[2], 1 / values[3], count)
    score = (rng.random(count) < accuracy) * (1 - rng.exponential(1 / speed) / 20).clip(min=0)
    level = accuracy * (1 - (1 - np.exp(-speed * 20)) / (speed * 20))
    ours = belief.mean, belief.variance, belief.standard_error, belief.chance_above(0.75), belief.chance_above(0.3)
    assert ours == pytest.approx(
        [score.mean(), score.var(), level.std(), (level >= 0.75).mean(), (level >= 0.3).mean()], abs=2e-3
    )


@given(beliefs, beliefs)
def test_kl_is_never_negative_and_equals_its_integral(first, second):
    def log_density(b, z):
        return np.log(b.accuracy * 20 * b.n / b.gamma) - (b.n + 1) * np.log1p(20 * (1 - z) / b.gamma)

    def integrand(z):
        return np.exp(log_density(first, z)) * (log_density(first, z) - log_density(second, z))

    p, q = (1 - b.accuracy * (1 - (b.gamma / (b.gamma + 20)) ** b.n) for b in (first, second))
    exact = p * np.log(p / q) + integrate.quad(integrand, 0, 1, points=[0.9, 0.99, 0.999], limit=200)[0]
    assert first.kl(second) >= 0
    assert first.kl(second) == pytest.approx(exact, rel=1e-4, abs=1e-7)
    assert first.kl(first) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Belief(0, 1),
        lambda: Belief(1, 1).update(True, -1),
        lambda: Belief(1, 1).update("no", 1),
        lambda: Belief(1, 1).kl(Belief(1, 1, tau=5)),
    ],
)
def test_misuse_is_refused(misuse):
    with pytest.raises(UatsError):
        misuse()
