"""What the loop does only for speed must change no test."""

from dataclasses import replace

import pytest
import torch

from tests.helpers import make_selector, whole_bank_pool
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.masking import first_best, masked
from uats_pipeline.stopping import FixedLength, SmallError


@pytest.mark.parametrize("kind", [torch.float32, torch.float64, torch.int64])
def test_a_large_batch_is_masked_and_searched_as_a_small_one_is(kind):
    generator = torch.Generator().manual_seed(0)
    scores = (100 * torch.randn(400, 300, generator=generator)).to(kind)
    eligible = torch.rand(400, 300, generator=generator) < 0.7
    eligible[0], scores[1:50] = False, scores[1:50].clamp(max=50)
    expected = torch.where(eligible, scores, -torch.inf)
    assert torch.equal(masked(scores, eligible), expected)
    torch.testing.assert_close(first_best(expected.clone()), tuple(expected.max(1, keepdim=True)), atol=0, rtol=0)


@pytest.mark.parametrize("nodes", [1, 3])
@pytest.mark.parametrize("rule", [FixedLength(4), FixedLength(10), SmallError(10, 2, standard_error=0.7)])
def test_assuring_the_pools_size_changes_no_stop(bank_of, rule, nodes):
    pool = whole_bank_pool(30, 60)
    pool = replace(pool, available=torch.arange(60) < 5 + torch.arange(30)[:, None])
    test = AdaptiveTest(*make_selector("fisher", bank_of("2pl")), rule, nodes)
    checked, assured = (
        torch.stack([state.stop_reason for state in test.run(each, lambda slots: (slots % 2).float())])
        for each in (pool, replace(pool, assured=5))
    )
    assert torch.equal(checked, assured)
    assert checked[-1].all()
