"""Keeping ineligible slots from being picked."""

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
