"""What an anchored calibration knows of items' steps. A known item keeps its categories, and a new one gets its own."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import FitOptions
from uats_pipeline.models.logistic.items import LogisticWeights
from uats_pipeline.models.marks.categories import Categories
from uats_pipeline.models.marks.curves import StepCurve
from uats_pipeline.models.marks.steps import Steps, offset_variance, starting_logits
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.registry import MODELS


@dataclass(frozen=True)
class EarlierSteps:
    """The `offsets` (items, M) to start from, and their prior's `mean` and `variance`, as `Steps` takes them."""

    curve: StepCurve
    categories: Categories
    offsets: Tensor
    mean: Tensor
    variance: Tensor

    @classmethod
    def of(
        cls,
        responses: ResponseMatrix,
        anchor: Bank,
        row: np.ndarray,
        is_known: np.ndarray,
        is_updated: np.ndarray,
        options: FitOptions,
    ) -> "EarlierSteps | None":
        """`row` is each item's place in the anchor. None if no item has partial credit."""
        index, known = torch.tensor(row), torch.tensor(is_known)[:, None]
        old = (Categories.of_weights(anchor.weights) or Categories.right_or_wrong(len(anchor))).of_items(index)
        new = Categories.of(responses) or Categories.right_or_wrong(len(row))
        size = max(old.floors.shape[1], int(new.steps.where(~known[:, 0], 1).max()))
        old, new = old.resized(size), new.resized(size)
        categories = Categories(old.floors.where(known, new.floors), old.shares.where(known, new.shares))
        if not categories.is_partial.any():
            return None
        curve = cast(LogisticWeights, MODELS[anchor.model]).curve
        offsets = anchor.weights.get("offsets", torch.zeros(len(anchor), 1))[index].double()
        mean = pad(offsets, (0, size - offsets.shape[1])) * known
        # About the sampling variance of the log of a ratio of two categories' counts.
        of_estimate = 2 * (categories.steps + 1) / torch.tensor(anchor.evidence[row]).clamp(1)
        variance = (of_estimate * torch.tensor(is_updated)).where(known[:, 0], offset_variance(options.estimate_prior))
        return cls(
            curve, categories, mean.where(known, starting_logits(curve, categories, responses)[1]), mean, variance
        )

    def with_twins(self) -> "EarlierSteps":
        """Each item is followed by a copy that stays as it was."""
        twice = torch.arange(len(self.mean)).repeat_interleave(2)
        variance = torch.stack([self.variance, torch.zeros_like(self.variance)], dim=1).flatten()
        mean = torch.stack([self.mean, self.offsets], dim=1).flatten(0, 1)
        return replace(
            self, categories=self.categories.of_items(twice), offsets=self.offsets[twice], mean=mean, variance=variance
        )

    def start(self, device: torch.device) -> Steps:
        return Steps(self.curve, self.categories, self.offsets, (self.mean, self.variance), device)
