from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.mst.checker import as_lists, faults
from uats_pipeline import ConstraintSettings, ContentBound, MstSettings, UatsError, assemble, calibrate, simulate_log
from uats_pipeline.mst.design import PAPER_DESIGNS


def with_enemies(bank, pairs):
    ids = bank.items["item_id"].tolist()
    enemies = [[ids[second] for first, second in pairs if first == index] for index in range(len(ids))]
    return replace(bank, items=bank.items.assign(enemies=enemies))


def rows_of(bank):
    return bank.items.set_index("item_id").to_dict("index")


def bounds(triples):
    return tuple(ContentBound(skill, min=low, max=high) for skill, low, high in triples)


def information(bank, ability):
    table = bank.parameters.set_index("item_id")
    return table["discrimination"] ** 2 / (2 + 2 * np.cosh(table["discrimination"] * (ability - table["difficulty"])))


@pytest.fixture(scope="module")
def bank():
    fitted = calibrate(simulate_log(students=800, items=150, skills=3, responses_per_student=None))
    best = fitted.parameters["discrimination"].nlargest(24).index
    return with_enemies(fitted, list(zip(best[::2], best[1::2], strict=True)))


@pytest.fixture(scope="module")
def tiny():
    return calibrate(simulate_log(students=300, items=7, skills=2, responses_per_student=None, seed=3))


@pytest.mark.parametrize("design", PAPER_DESIGNS)
def test_the_papers_designs_are_valid_and_repeat(bank, design):
    panels, (stages, length) = assemble(bank, design), design.split("x")
    assert not faults(as_lists(panels.modules), rows_of(bank), widths=[2] * len(stages.split("-")), length=int(length))
    assert panels.solver["gap"] <= 0.0101
    pd.testing.assert_frame_equal(panels.modules, assemble(bank, design).modules)


@pytest.mark.parametrize(("count", "uses"), [(1, 1), pytest.param(2, 1, marks=pytest.mark.slow), (2, 3)])
def test_every_constraint_holds_at_once(bank, count, uses):
    seconds = pd.Series(np.random.default_rng(0).uniform(20, 100, len(bank)), bank.items["item_id"])
    per_route, per_module = [("skill_1", 5, 6), ("skill_2", 0, 2)], [("skill_3", 1, 2)]
    settings = MstSettings(
        panels=count, max_item_uses=uses, module_content=bounds(per_module), max_module_time_s=190, gap=0.15
    )
    panels = assemble(
        bank, "1-2-3x4", settings=settings, constraints=ConstraintSettings(bounds(per_route)), seconds=seconds
    )
    wanted = {"per_route": per_route, "per_module": per_module, "seconds": seconds, "time_limit": 190}
    shape = {"widths": [1, 2, 3], "length": 4, "uses": uses}
    assert panels.modules["panel"].nunique() == count
    assert not faults(as_lists(panels.modules), rows_of(bank), **shape, **wanted)
    careless = assemble(bank, "1-2-3x4", constraints=ConstraintSettings(enemies=False))
    assert (
        len({fault.split()[-1] for fault in faults(as_lists(careless.modules), rows_of(bank), **shape, **wanted)}) >= 4
    )


@given(seed=st.integers(0, 10**6), uses=st.integers(1, 2), length=st.integers(1, 2))
def test_on_a_tiny_bank_the_optimum_equals_brute_force(tiny, seed, uses, length):
    rng = np.random.default_rng(seed)
    bank = with_enemies(tiny, [rng.choice(7, 2, replace=False) for _ in range(rng.integers(3))])
    ids, rows = bank.items["item_id"].tolist(), rows_of(bank)
    seconds, per_route = dict(zip(ids, rng.uniform(10, 50, 7), strict=True)), [("skill_1", rng.integers(3), 3)]
    wanted = {
        "widths": [1, 2],
        "length": length,
        "uses": uses,
        "per_route": per_route,
        "seconds": seconds,
        "time_limit": 36 * length,
    }
    at_target = {
        place: information(bank, target).to_dict()
        for place, target in {(1, 1, 1): 0, (1, 2, 1): -0.797885, (1, 2, 2): 0.797885}.items()
    }

    def worth(modules):
        sums = [sum(at_target[place][item] for item in modules[place]) for place in at_target]
        return round(min(sums), 5), sum(sums)

    every = (
        dict(zip(at_target, map(list, each), strict=True)) for each in product(combinations(ids, length), repeat=3)
    )
    best = max((worth(modules) for modules in every if not faults(modules, rows, **wanted)), default=None)
    settings = MstSettings(max_item_uses=uses, max_module_time_s=36 * length, gap=0)
    options = {
        "settings": settings,
        "constraints": ConstraintSettings(bounds(per_route)),
        "seconds": list(seconds.values()),
    }
    if best is None:
        with pytest.raises(UatsError, match="These conflict"):
            assemble(bank, f"1-2x{length}", **options)
    else:
        assert worth(as_lists(assemble(bank, f"1-2x{length}", **options).modules)) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(
    ("design", "settings", "named"),
    [
        ("1-3-3x30", MstSettings(), "7 modules of 30 items; each item in at most 1 module\\."),
        (
            "1-2x4",
            MstSettings(module_content=bounds([("skill_1", 3, 4), ("skill_3", 0, 1), ("skill_2", 2, 4)])),
            "3 modules of 4 items; 3 to 4 of skill 'skill_1' in each module; "
            "2 to 4 of skill 'skill_2' in each module\\.",
        ),
    ],
)
def test_an_infeasible_request_names_just_the_constraints_that_conflict(bank, design, settings, named):
    with pytest.raises(UatsError, match=f"These conflict: {named}"):
        assemble(bank, design, settings=settings)


def test_cuts_lie_where_the_curves_cross_and_at_the_score_expected_there(bank):
    panels = assemble(bank, "1-3-3x5")
    modules, table = as_lists(panels.modules), bank.parameters.set_index("item_id")
    for cut in panels.cuts.query("module > 1").itertuples():
        easier, harder = (
            information(bank, cut.ability_from)[modules[1, cut.stage, cut.module - back]].sum() for back in (1, 0)
        )
        assert easier == pytest.approx(harder, rel=0.005)
        seen = table.loc[
            [item for stage, module in enumerate(cut.route.split("-"), 1) for item in modules[1, stage, int(module)]]
        ]
        assert cut.score_from == np.ceil(
            (1 / (1 + np.exp(-seen["discrimination"] * (cut.ability_from - seen["difficulty"])))).sum()
        )


def test_the_pipelines_own_panels_are_valid_and_hold_no_miskeyed_item(finished_project):
    output = finished_project[0] / "output/answers"
    rows = pd.read_parquet(output / "items.parquet").set_index("item_id").to_dict("index")
    for _, table in pd.read_parquet(output / "mst_modules.parquet").groupby("fold"):
        assert not faults(as_lists(table), rows, widths=[1, 3, 3], length=2)
        assert not table["item_id"].str.contains("script").any()
