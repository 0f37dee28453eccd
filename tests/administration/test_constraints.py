from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import make_selector, whole_bank_pool
from uats_pipeline import ConstraintSettings, ContentBound, UatsError, calibrate, simulate, simulate_log
from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.simulation.exposure import exposure_statistics
from uats_pipeline.stopping import FixedLength, SmallError

BOUNDS = (
    ContentBound("skill_1", min=3, max=3),
    ContentBound("skill_2", min=1, max=2),
    ContentBound(attribute="Format", value="essay", min=2, max=3),
)


@pytest.fixture(scope="module")
def bank():
    """Essays cut across the skills, and the most discriminating items are enemies in a chain."""
    fitted = calibrate(simulate_log(students=1000, items=60, skills=3, responses_per_student=None))
    best = fitted.parameters.nlargest(20, "discrimination")["item_id"].tolist()
    enemies = fitted.items["item_id"].map(lambda item: [best[best.index(item) - 1], "gone"] if item in best else [])
    return replace(fitted, items=fitted.items.assign(enemies=enemies, format=np.resize(["essay", *["choice"] * 3], 60)))


def broken(traces, items, bounds):
    """The number of tests that break a bound or hold two enemies."""
    asked = traces.merge(items, on="item_id")
    is_broken = pd.Series(False, traces["test"].unique())
    for bound in bounds:
        counts = (
            asked["skills"].map(lambda skills, bound=bound: bound.skill in skills)
            if bound.skill
            else asked["format"] == bound.value
        )
        is_broken |= ~counts.groupby(asked["test"]).sum().between(bound.min, bound.max)
    pairs = asked.explode("enemies").dropna(subset="enemies").astype({"enemies": str})
    return (
        is_broken
        | is_broken.index.isin(pairs.merge(traces, left_on=["test", "enemies"], right_on=["test", "item_id"])["test"])
    ).sum()


@pytest.mark.parametrize("selector", list(SELECTORS))
@pytest.mark.slow
def test_in_10000_tests_no_selector_breaks_a_constraint_or_the_exposure_cap(bank, selector):
    abilities = np.random.default_rng(0).normal(size=10_000)
    limits = ConstraintSettings(BOUNDS, max_exposure=0.3, top_k=2)
    run = simulate(bank, selector, abilities=abilities, test_length=8, constraints=limits)
    assert (run.lengths == 8).all()
    assert broken(run.traces, bank.items, BOUNDS) == 0
    assert run.traces["item_id"].value_counts().max() / 10_000 <= 0.32


def test_without_constraints_the_same_checks_fail_and_the_cap_is_not_overdone(bank):
    abilities = np.random.default_rng(0).normal(size=4000)
    free = simulate(bank, abilities=abilities, test_length=8, constraints=ConstraintSettings(enemies=False))
    assert broken(free.traces, bank.items, []) > 1000
    assert free.exposure["max_exposure"] == 1
    capped = simulate(bank, abilities=abilities, test_length=8, constraints=ConstraintSettings(max_exposure=0.25))
    assert capped.traces["item_id"].value_counts().iloc[:10].div(4000).between(0.22, 0.27).all()


@pytest.mark.parametrize(
    "options", [{"testlet_size": 3, "test_length": 8}, {"stopping": SmallError(8, standard_error=2.0)}]
)
def test_testlets_and_tests_that_may_end_early_obey_them_too(bank, options):
    run = simulate(bank, "uats", abilities=np.linspace(-2, 2, 300), constraints=ConstraintSettings(BOUNDS), **options)
    assert broken(run.traces, bank.items, BOUNDS) == 0
    assert "testlet_size" in options or run.lengths.min() < 8


@given(seed=st.integers(0, 10**6))
def test_a_blueprint_that_a_students_pool_can_meet_is_met(bank, seed):
    """Against brute force, on pools of 9 with overlapping bounds, where greedy masks run into dead ends."""
    rng, bounds = np.random.default_rng(seed), (ContentBound("skill_1", min=2, max=2), replace(BOUNDS[2], min=2, max=2))
    pool = whole_bank_pool(4, 60)
    pool.available[:] = torch.tensor(rng.permuted(np.tile(np.arange(60) < 9, (4, 1)), axis=1))
    limits = Constraints.of(bank, ConstraintSettings(bounds), bank.response_model())
    test = AdaptiveTest(*make_selector("random", bank, seed), FixedLength(3), constraints=limits)
    *_, last = test.run(pool, lambda slots: torch.ones(slots.shape))
    rows = bank.items.to_dict("records")

    def is_valid(form):
        chosen = [rows[index] for index in form]
        counts = sum("skill_1" in row["skills"] for row in chosen), sum(row["format"] == "essay" for row in chosen)
        return counts == (2, 2) and not any(other["item_id"] in row["enemies"] for row in chosen for other in chosen)

    for available, asked, was_asked in zip(pool.available, last.asked_items, last.was_asked, strict=True):
        forms = (form for size in (2, 3) for form in combinations(available.nonzero()[:, 0].tolist(), size))
        assert is_valid(asked[was_asked].tolist()) == any(map(is_valid, forms))


def test_a_random_pick_is_always_among_the_top_k_and_uses_all_of_them(bank):
    run = simulate(bank, abilities=np.zeros(3000), test_length=1, constraints=ConstraintSettings(top_k=4))
    a, b = bank.parameters["discrimination"], bank.parameters["difficulty"]
    best = bank.parameters["item_id"][(a**2 / (2 + 2 * np.cosh(a * b))).nlargest(4).index]
    shares = run.traces["item_id"].value_counts(normalize=True)
    assert set(shares.index) == set(best)
    assert shares.between(0.22, 0.28).all()


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (ConstraintSettings((ContentBound("skil_1", min=1),)), "skill 'skil_1', which no item has. Did you mean"),
        (ConstraintSettings((ContentBound(attribute="colour", value="red"),)), "'colour', which is no column"),
        (
            ConstraintSettings((ContentBound("skill_1", min=5), *BOUNDS[1:], ContentBound("skill_3", min=4))),
            "at most 8 questions; at least 5 of skill 'skill_1'; at least 4 of skill 'skill_3'\\.",
        ),
        (ConstraintSettings(max_exposure=0.1), "average item to 0.133"),
    ],
)
def test_constraints_that_cannot_hold_are_named(bank, limits, message):
    with pytest.raises(UatsError, match=message):
        simulate(bank, abilities=[0], test_length=8, constraints=limits)


def test_overlap_is_the_mean_over_pairs_of_tests():
    forms = [np.random.default_rng(seed).choice(12, 4, replace=False) for seed in range(9)]
    found = exposure_statistics(pd.Series(np.repeat(range(9), 4)), pd.Series(np.concatenate(forms)), 20)
    assert found["overlap"] == pytest.approx(np.mean([len(set(a) & set(b)) / 4 for a, b in combinations(forms, 2)]))
    assert found["unused_share"] == 1 - len(set(np.concatenate(forms))) / 20
