from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit

from uats_pipeline import UatsError, assemble, simulate


@pytest.mark.parametrize("model", ["1pl", "2pl", "3pl", "mirt"])
def test_an_edited_parameter_is_used_and_the_other_items_stay(bank_of, model):
    bank = deepcopy(bank_of(model))
    bank.parameters.loc[3, ["discrimination", "difficulty"]] = 2.5, 0.4
    before, after = (
        each.linearize(each.prior(1).mean, torch.arange(60)[None])[0][0].sigmoid()
        for each in (bank_of(model).response_model(), bank.response_model())
    )
    guessing = bank.parameters.get("guessing", np.zeros(60))[3]
    assert float(after[3]) == pytest.approx(guessing + (1 - guessing) * expit(-2.5 * 0.4))
    assert (before != after).nonzero().tolist() == [[3]]


@pytest.mark.parametrize("model", ["2pl", "neuralcdm"])
def test_dropped_rows_are_never_asked_and_the_order_of_rows_does_not_matter(bank_of, model):
    bank = replace(bank_of(model), parameters=bank_of(model).parameters[30:])
    first = simulate(bank, abilities=[0.0], test_length=1).traces["item_id"].item()
    bank = replace(bank, parameters=bank.parameters.sort_values("difficulty"))
    asked = simulate(bank, abilities=np.linspace(-2, 2, 9)).traces["item_id"]
    assert asked[0] == first
    assert asked.min() > "q30" < assemble(bank, "1-2x3").modules["item_id"].min()


@pytest.mark.parametrize(
    ("model", "value", "words"), [("2pl", np.nan, "q01 must be numbers"), ("neuralcdm", 1, "network")]
)
def test_an_edit_that_cannot_be_used_is_refused(bank_of, model, value, words):
    bank = deepcopy(bank_of(model))
    bank.parameters.loc[0, "difficulty"] = value
    with pytest.raises(UatsError, match=words):
        simulate(bank, abilities=[0])


def test_a_table_in_place_of_a_bank_is_explained(bank_of):
    for call in (lambda table: simulate(table, abilities=[0]), assemble):
        with pytest.raises(UatsError, match=r"the bank that calibrate returns.*not a DataFrame"):
            call(bank_of("2pl").parameters)
