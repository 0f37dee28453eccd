import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri

from tests.blueprints import Checker, real_bank, settings_of
from tests.shadow import shadow_errors
from uats_pipeline import MstSettings, UatsError, assemble, read_bank, simulate

CROSSED = {
    "content": [
        {"each": "topic", "min": 3, "max": 5},
        {"where": {"kind": "open", "depth": {"min": 2}}, "min": 2, "max": 3},
        {"sum": "words", "min": 450, "max": 620},
    ],
    "include": ["i7"],
    "exclude": [{"depth": {"above": 3}, "topic": "b"}],
    "all_or_none": [["i1", "i2"]],
    "order": "depth",
}
PASSAGES = {
    "content": CROSSED["content"][:2],
    "sets": {"by": "passage", "min": 3, "max": 4, "min_items": 3, "max_items": 4},
}
BANKS = ["bank_science", "bank_reading"]


@pytest.fixture(scope="module")
def items():
    rng = np.random.default_rng(0)
    columns = {"a": rng.lognormal(0.1, 0.3, 180), "b": rng.normal(size=180), "words": rng.integers(20, 80, 180)}
    columns |= {
        "topic": rng.choice(list("abc"), 180),
        "kind": rng.choice(["open", "choice"], 180),
        "depth": rng.integers(1, 5, 180),
    }
    return pd.DataFrame({"item_id": [f"i{n}" for n in range(180)], "passage": np.arange(180) // 10, **columns})


def students(count):
    return ndtri((np.arange(count) + 0.5) / count)


def routes(modules):
    for _, panel in modules.groupby("panel"):
        stages = [rows.groupby("module")["item_id"].agg(list) for _, rows in panel.groupby("stage")]
        yield from (list(itertools.chain(*route)) for route in itertools.product(*stages))


@pytest.mark.parametrize("blueprint", [CROSSED, PASSAGES])
@pytest.mark.parametrize(("selector", "size"), [("fisher", 1), ("random", 1), ("uats", 3)])
def test_every_selector_obeys_the_whole_blueprint(items, blueprint, selector, size):
    limits = settings_of(blueprint)
    tests = simulate(
        read_bank(items), selector, abilities=students(60), test_length=12, testlet_size=size, constraints=limits
    )
    assert (tests.lengths == 12).all()
    assert Checker(items, blueprint).broken_tests(tests.traces) == 0


def test_the_checker_finds_the_faults_of_a_free_test(items):
    traces = simulate(read_bank(items), abilities=students(20), test_length=12).traces
    assert [Checker(items, each).broken_tests(traces) for each in (CROSSED, PASSAGES)] == [20, 20]


def test_an_infeasible_blueprint_names_the_bounds_that_conflict_and_no_other(items):
    content = [
        {"where": {"topic": "a"}, "min": 7},
        {"where": {"kind": "open"}, "min": 1},
        {"where": {"topic": ["a", "b"]}, "max": 6},
    ]
    with pytest.raises(UatsError, match=r"at least 7 of topic 'a'.*0 to 6 of topic 'a' or 'b'") as raised:
        simulate(read_bank(items), abilities=[0], test_length=12, constraints=settings_of({"content": content}))
    assert "open" not in str(raised.value)


def test_parallel_forms_obey_the_blueprint_and_the_overlap_and_score_as_a_brute_force_does(items):
    settings = MstSettings(panels=2, max_overlap=2, max_item_uses=2, max_nodes=5)
    forms = assemble(read_bank(items), "1x12", settings=settings, constraints=settings_of(CROSSED))
    first, second = routes(forms.modules)
    assert not Checker(items, CROSSED).faults(first) + Checker(items, CROSSED).faults(second)
    assert len(set(first) & set(second)) <= 2
    own, grid = items.set_index("item_id").loc[first], np.linspace(-6, 6, 241)
    right, patterns = (
        expit(own["a"].to_numpy() * (grid[:, None] - own["b"].to_numpy())),
        np.array(list(itertools.product([0, 1], repeat=12))),
    )
    joint = np.exp(patterns @ np.log(right).T + (1 - patterns) @ np.log(1 - right).T - grid**2 / 2)
    by_total = pd.DataFrame(joint).groupby(patterns.sum(1)).sum().to_numpy()
    np.testing.assert_allclose(forms.scores.query("form == 1")["ability"], by_total @ grid / by_total.sum(1), atol=1e-3)


@pytest.mark.parametrize("shift", [-0.5, 0.5])
def test_a_cap_holds_for_another_cohort(items, shift):
    limits = settings_of({"content": CROSSED["content"][:1]}, max_exposure=0.25)
    tests = simulate(read_bank(items), abilities=shift + students(6000), test_length=12, constraints=limits)
    assert 0.2 < tests.exposure["max_exposure"] < 0.27


@pytest.mark.slow
def test_precision_is_that_of_an_exact_shadow_test(items):
    bank, blueprint = read_bank(items), CROSSED | {"content": CROSSED["content"][:2]}
    ours = simulate(bank, abilities=students(50), test_length=12, constraints=settings_of(blueprint)).standard_errors
    exact = shadow_errors(bank, Checker(items, blueprint), 12, students(50))
    assert np.mean(ours**2) ** 0.5 < 1.03 * np.mean(exact**2) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize("name", BANKS)
def test_no_test_form_or_route_of_an_operational_bank_breaks_its_blueprint(real_data, name):
    bank, blueprint, checker = real_bank(real_data / name)
    tests = simulate(bank, abilities=students(2000), test_length=30, constraints=settings_of(blueprint))
    assert (tests.lengths == 30).all() and checker.broken_tests(tests.traces) == 0
    for design in ("1x30", "1-3-3x10"):
        modules = assemble(bank, design, constraints=settings_of(blueprint)).modules
        assert [fault for route in routes(modules) for fault in checker.faults(route)] == []
