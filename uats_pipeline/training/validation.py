"""How validation students judge a bank or a selector. Every choice within a fold is made by this one loss."""

import math
from typing import NamedTuple

import numpy as np
import torch

from uats_pipeline.administration.interfaces import Selector
from uats_pipeline.evaluation.folds import QUERY_SHARE, query_flags
from uats_pipeline.evaluation.metrics import log_losses, placements
from uats_pipeline.evaluation.replay import Replay
from uats_pipeline.models.interface import ResponseModel
from uats_pipeline.models.matrix import ResponseMatrix

# Few students give a noisy loss, so they are replayed on several splits until there are this many predictions.
_WANTED_PREDICTIONS = 30_000
_MOST_SPLITS = 3


class Verdict(NamedTuple):
    """The pooled log loss of the query responses, averaged over test lengths, and the AUC at full length."""

    loss: float
    auc: float


class Validation:
    def __init__(self, responses: ResponseMatrix, test_length: int, seed: int, device: torch.device) -> None:
        self.test_length = test_length
        count = min(math.ceil(_WANTED_PREDICTIONS / max(QUERY_SHARE * len(responses.item), 1)), _MOST_SPLITS)
        purposes = ["evaluation", *(f"validation {number}" for number in range(1, count))]
        replays = (
            Replay(responses, query_flags(responses, seed, purpose), test_length, device) for purpose in purposes
        )
        self._replays = [replay for replay in replays if not replay.is_empty]
        self.is_empty = not self._replays

    def judge(self, model: ResponseModel, selector: Selector) -> Verdict:
        parts = [replay.predict(model, selector) for replay in self._replays]
        chances, correct = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        return Verdict(float(log_losses(chances[1:], correct).mean()), float(placements(chances[-1], correct).mean()))
