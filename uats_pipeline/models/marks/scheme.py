"""What a response model keeps of its items' steps, and the chance of each mark at a given ability."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from uats_pipeline.models.marks.categories import Categories
from uats_pipeline.models.marks.curves import FAR, StepCurve

_TINY = 1e-30
_FEW = 0.4


@dataclass(frozen=True)
class MarkCurves:
    """Each of C categories of some items, at some abilities. A category that an item lacks has no chance.

    Attributes:
        chances: (C, S, K).
        scores: Times `direction` (S or 1, K, D), the gradient of each category's log chance in ability, (C, S, K).
        shares: Each category's credit, (C, S or 1, K or 1).
    """

    chances: Tensor
    scores: Tensor
    direction: Tensor
    shares: Tensor

    @classmethod
    def right_or_wrong(cls, logit: Tensor, gradient: Tensor) -> "MarkCurves":
        wrong, right = (-logit).sigmoid(), logit.sigmoid()
        shares = torch.arange(2, dtype=logit.dtype, device=logit.device).view(2, 1, 1)
        return cls(torch.stack([wrong, right]), torch.stack([-right, wrong]), gradient, shares)

    @cached_property
    def expected(self) -> Tensor:
        """The expected credit, (S, K)."""
        return (self.chances * self.shares).sum(0)

    @property
    def variance(self) -> Tensor:
        return (self.chances * (self.shares - self.expected).square()).sum(0)

    @cached_property
    def information(self) -> Tensor:
        """Times the outer product of `direction`, the Fisher information."""
        return (self.chances * self.scores.square()).sum(0)

    @property
    def linearized(self) -> tuple[Tensor, Tensor]:
        """The logit of the expected credit, and its gradient."""
        return (self.expected.clamp(min=_TINY) / self._missed).log(), self.direction * self._slope[..., None]

    @property
    def trials(self) -> Tensor:
        """How many right-or-wrong answers with that logit would tell as much as the mark does."""
        return (self.information / (self.expected * self._missed * self._slope.square()).clamp(min=_TINY)).clamp(1, 100)

    def draw(self, luck: Tensor) -> Tensor:
        """The credit of a simulated answer. `luck` (S, K) is uniform, and a low one earns more."""
        category = (luck < self.chances[1:].flip(0).cumsum(0)).sum(0, keepdim=True)
        return self.shares.expand_as(self.chances).gather(0, category)[0]

    @cached_property
    def _missed(self) -> Tensor:
        return (self.chances * (1 - self.shares)).sum(0).clamp(min=_TINY)

    @cached_property
    def _slope(self) -> Tensor:
        rise = (self.chances * self.scores * (self.shares - self.expected)).sum(0)
        return rise / (self.expected * self._missed).clamp(min=_TINY)


class MarkScheme:
    """A step's logit is its item's, plus the step's offset. An item's `offsets` (items, M) add up to zero."""

    def __init__(self, curve: StepCurve, categories: Categories, offsets: Tensor) -> None:
        self.curve, self.categories = curve, categories
        lacking = -FAR * torch.arange(1, offsets.shape[1] + 1).to(offsets)
        self._offsets = torch.where(categories.has_step, offsets, lacking).T.contiguous()
        self._shares, self._is_partial = categories.shares.T.contiguous(), categories.is_partial
        self._is_mostly_binary = offsets.device.type == "cpu" and bool(self._is_partial.float().mean() < _FEW)

    @classmethod
    def of_weights(cls, curve: StepCurve, weights: dict[str, Tensor]) -> "MarkScheme | None":
        categories = Categories.of_weights(weights)
        return cls(curve, categories, weights["offsets"]) if categories else None

    def step_logits(self, logit: Tensor, items: Tensor) -> Tensor:
        """(M, S, K)."""
        return logit + _columns(self._offsets, items)

    def shares(self, items: Tensor) -> Tensor:
        return _columns(self._shares, items)

    def curves(self, logits: Tensor, items: Tensor, direction: Tensor, guessing: Tensor | None) -> MarkCurves:
        """From `step_logits`. Only an item that is right or wrong can be guessed."""
        chances = self.curve.log_chances(logits).exp()
        scores = self.curve.scores(logits, chances, logits.new_ones(len(logits), 1, 1))
        if guessing is not None:
            lucky = guessing * (torch.arange(len(chances), device=chances.device) == 1).view(-1, 1, 1)
            chances = chances * (1 - guessing) + lucky
            scores = scores * (1 - lucky / chances.clamp(min=_TINY))
        return MarkCurves(chances, scores, direction, self.shares(items))

    def information(self, logit: Tensor, items: Tensor, guessing: Tensor | None, scale: Tensor | None = None) -> Tensor:
        """As `MarkCurves.information`, with every step's logit times `scale`. Only items with steps pay for them."""
        scale = logit.new_ones(1, 1) if scale is None else scale
        if not self._is_mostly_binary:
            return self.curves(self.step_logits(logit, items) * scale, items, logit, guessing).information
        knows, misses = (logit * scale).sigmoid(), (-logit * scale).sigmoid()
        information = knows * misses
        if guessing is not None:
            earned = (1 - guessing) * knows
            information = information * earned / (guessing + earned).clamp(min=_TINY)
        cells = self._is_partial[items].expand_as(logit).nonzero(as_tuple=True)
        own, its_logit, its_scale = (each.expand_as(logit)[cells][None] for each in (items, logit, scale))
        of_steps = self.curves(self.step_logits(its_logit, own) * its_scale, own, logit, None).information
        return information.index_put(cells, of_steps[0])


def _columns(table: Tensor, items: Tensor) -> Tensor:
    return table.index_select(1, items.flatten()).view(len(table), *items.shape)
