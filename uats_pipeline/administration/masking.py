"""The best eligible slot, found quickly in a batch of any size."""

import torch
from torch import Tensor

_LOWEST = torch.tensor(-torch.inf)
_LARGE = 2**16


def masked(scores: Tensor, eligible: Tensor) -> Tensor:
    """Minus infinity where a slot is not eligible."""
    if eligible.numel() < _LARGE:
        return torch.where(eligible, scores, _LOWEST)
    # On the CPU, `where` takes one number at a time, and these four vectorised passes take half as long.
    return (
        eligible.view(torch.uint8).to(torch.result_type(scores, _LOWEST)).sub_(0.5).mul_(torch.inf).clamp_max_(scores)
    )


def first_best(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's highest score and the first slot that has it, both (S, 1). It may overwrite `scores`."""
    if scores.numel() < _LARGE or scores.element_size() < 4:
        return scores.max(1, keepdim=True)
    # `max` is as slow as `where`, because it tracks the slot.
    best, width = scores.amax(1, keepdim=True), scores.shape[1]
    from_the_end = torch.arange(width, 0, -1, dtype=scores.dtype, device=scores.device)
    return best, width - scores.eq_(best).mul_(from_the_end).amax(1, keepdim=True).long()
