import numpy as np
import pandas as pd
import pytest

from uats_pipeline import read_bank, simulate
from uats_pipeline.selection.fisher import FisherSelector


@pytest.mark.parametrize(("steepest", "guessing"), [(2, 0), (3, 0.3), (12, 0.2)])
def test_a_shortlist_holds_every_slot_above_its_ceiling_and_changes_no_pick(monkeypatch, steepest, guessing):
    rng, ceilings = np.random.default_rng(0), []
    table = {"a": rng.uniform(0.2, steepest, 300), "b": rng.normal(0, 2, 300), "c": rng.uniform(0, guessing, 300)}
    bank, abilities = read_bank(pd.concat([pd.DataFrame(table)] * 2, ignore_index=True)), rng.normal(0, 2, 500)
    shortlist = FisherSelector.sure_shortlist

    def checked(selector, sittings):
        few = shortlist(selector, sittings)
        ceilings.append((selector.scores(sittings).scatter(1, few.slots, 0) <= few.ceiling).all())
        return few

    monkeypatch.setattr(FisherSelector, "sure_shortlist", checked)
    quick = simulate(bank, abilities=abilities, device="cpu").traces
    monkeypatch.delattr(FisherSelector, "sure_shortlist")
    assert ceilings == [True] * 20
    # Two items within a rounding error of each other may swap, in any two batches of different shapes.
    assert (quick["item_id"] != simulate(bank, abilities=abilities, device="cpu").traces["item_id"]).mean() < 0.005
