import torch

from tests.helpers import make_selector, whole_bank_pool
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import StopReason
from uats_pipeline.stopping.fixed_length import FixedLength


def always_right(slots):
    return torch.ones(slots.shape)


def test_a_test_ends_when_its_items_run_out_with_no_repeat_and_no_invented_answer(bank_of):
    pool = whole_bank_pool(3, 60)
    pool.available[1, 2:] = pool.available[2] = False
    steps = list(AdaptiveTest(*make_selector("fisher", bank_of("2pl")), FixedLength(5)).run(pool, always_right))
    last = steps[-1]
    assert last.questions.tolist() == [5, 2, 0]
    assert last.stop_reason.tolist() == [StopReason.LENGTH_REACHED, StopReason.NO_ITEMS_LEFT, StopReason.NO_ITEMS_LEFT]
    assert sorted(last.asked_items[1, :2].tolist()) == [0, 1]
    torch.testing.assert_close(
        last.belief.ability[1:], torch.stack([steps[2].belief.ability[1], steps[0].belief.ability[2]])
    )
    assert last.answers.sum() == 7


def test_a_selector_that_scores_nonsense_still_asks_only_eligible_items(bank_of):
    class Broken:
        def scores(self, sittings):
            return torch.tensor([[torch.inf, -torch.inf, torch.nan, -torch.inf]])

    pool = whole_bank_pool(1, 4)
    pool.available[0, 0] = False
    *_, last = AdaptiveTest(bank_of("2pl").response_model(), Broken(), FixedLength(3)).run(pool, always_right)
    assert sorted(last.asked_items[0].tolist()) == [1, 2, 3]
