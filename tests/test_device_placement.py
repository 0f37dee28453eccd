"""With no GPU, meta tensors show that a test's loop mixes no devices and never waits for a value."""

import pytest
import torch

from tests.helpers import BANKS, whole_bank_pool
from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Pool
from uats_pipeline.selection.registry import SELECTORS, is_defined
from uats_pipeline.stopping import SmallError


@pytest.mark.parametrize(
    ("model", "selector"),
    [(model, name) for model in BANKS for name in SELECTORS if is_defined(model.split()[-1], name)],
)
def test_the_loop_runs_on_a_device_whose_values_cannot_be_read(bank_of, model, selector):
    bank = bank_of(model)
    context = SelectorContext(bank, bank.response_model("meta"), 0)
    pool = Pool(*(part.to("meta") for part in list(vars(whole_bank_pool(3, 60)).values())[:3]))
    limits = Constraints(top_k=2, admission=torch.ones(60, device="meta"))
    test = AdaptiveTest(context.model, SELECTORS[selector](context), SmallError(4), 2, limits)
    *_, last = test.run(pool, lambda slots: torch.ones(slots.shape, device="meta"))
    assert last.asked_items.shape == (3, 4)
    assert last.belief.ability.is_meta
