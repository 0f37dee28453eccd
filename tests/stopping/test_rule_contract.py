"""What every entry of the stopping rule registry promises."""

import pytest
import torch

from tests.helpers import make_selector, whole_bank_pool
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.stopping.registry import STOPPING_RULES


@pytest.mark.parametrize("name", list(STOPPING_RULES))
def test_everyone_stops_for_a_reason_within_the_maximum(name, bank_of):
    test = AdaptiveTest(*make_selector("fisher", bank_of("2pl")), STOPPING_RULES[name](7))
    first, *_, last = test.run(whole_bank_pool(4, 60), lambda slots: torch.eye(4)[:, :1])
    assert first.active.all()
    assert not last.active.any()
    assert ((last.questions >= 1) & (last.questions <= 7)).all()
