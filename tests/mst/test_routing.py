import numpy as np
import pandas as pd
import pytest
import torch

from tests.helpers import CPU, flipped_at, whole_bank_pool
from tests.mst.checker import as_lists
from uats_pipeline import MstSettings, assemble
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.evaluation.multistage import follow_routes
from uats_pipeline.mst.routing import multistage_test
from uats_pipeline.simulation.query import query_flags
from uats_pipeline.simulation.replay import Replay
from uats_pipeline.simulation.virtual_students import VirtualStudents


def panel_test(bank, design, **settings):
    panels = assemble(bank, design, settings=MstSettings(**settings))
    return panels, multistage_test(SelectorContext(bank, bank.response_model(), 0), panels)


@pytest.mark.parametrize("routing", ["ability", "number_correct"])
def test_a_clerk_with_the_cut_table_gives_the_same_modules(bank_of, routing):
    bank = bank_of("2pl")
    panels, test = panel_test(bank, "2-3-2x3", routing=routing, panels=2)
    students = VirtualStudents(test.model, whole_bank_pool(150, 60), torch.linspace(-2, 2, 150)[:, None])
    traces = students.take(test).table(pd.RangeIndex(150, name="test"), bank.items)
    routes, modules = follow_routes(test, students.pool, students.answer), as_lists(panels.modules)
    assert not routes["replaced"].any()
    assert len(routes.groupby(["panel", routes["route"].str[0]])) == 4
    for (_, asked), (panel, route) in zip(traces.groupby("test"), routes[["panel", "route"]].to_numpy(), strict=True):
        taken = route[0]
        for stage in (2, 3):
            done, rows = (
                asked[asked["stage"] < stage],
                panels.cuts[(panels.cuts["panel"] == panel) & (panels.cuts["route"] == taken)],
            )
            reached = (
                rows["ability_from"] <= done["ability"].iloc[-1]
                if routing == "ability"
                else rows["score_from"] <= done["correct"].sum()
            )
            taken += f"-{rows['module'][reached].max()}"
        assert taken == route
        assert asked["item_id"].tolist() == [
            item for stage, module in enumerate(taken.split("-"), 1) for item in modules[panel, stage, int(module)]
        ]


def test_a_missing_item_gives_its_slot_to_the_likest_and_is_counted(bank_of):
    bank = bank_of("2pl")
    panels, test = panel_test(bank, "1-2x2")
    table = bank.parameters
    missing, kept = table.index[table["item_id"].isin(as_lists(panels.modules)[1, 1, 1])]
    pool = whole_bank_pool(1, 60)
    pool.available[0, missing] = False
    logits = table["discrimination"].to_numpy()[:, None] * ([-1.5, 0, 1.5] - table["difficulty"].to_numpy()[:, None])
    likest = pd.Series(np.square(logits - logits[missing]).sum(1)).drop([missing, kept]).idxmin()
    assert test.pick(test.start(pool))[1].items.tolist() == [[likest, kept]]
    assert follow_routes(test, pool, lambda slots: torch.ones(slots.shape))["replaced"].item() >= 0.25


def test_no_unasked_answer_leaks_into_a_panels_replay(bank_of, small_matrix):
    test, is_query = panel_test(bank_of("2pl"), "1-2-2x2")[1], query_flags(small_matrix, 0)
    honest = Replay(small_matrix, is_query, 6, CPU).run(test).traces
    pairs = pd.MultiIndex.from_arrays(
        [small_matrix.student_ids[small_matrix.student], small_matrix.item_table["item_id"][small_matrix.item]]
    )
    asked = pairs.isin(pd.MultiIndex.from_frame(honest[["student_id", "item_id"]]))
    assert not (asked & is_query).any()
    pd.testing.assert_frame_equal(Replay(flipped_at(small_matrix, ~asked), is_query, 6, CPU).run(test).traces, honest)
