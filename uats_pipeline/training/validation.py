"""How validation students judge a bank or a selector. Every choice within a fold is made by this one loss."""

import math
from typing import NamedTuple

import numpy as np
import torch

from uats_pipeline.administration.constraints import Constraints
from uats_pipeline.administration.interfaces import Selector
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.evaluation.folds import QUERY_SHARE, query_flags
from uats_pipeline.evaluation.metrics import log_losses, placements
from uats_pipeline.evaluation.replay import Replay
from uats_pipeline.hashing import salt
from uats_pipeline.models.interface import ResponseModel
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.stopping.fixed_length import FixedLength

# Few students give a noisy loss, so they are replayed on several splits until there are this many predictions.
_WANTED_PREDICTIONS = 25_000
_MOST_SPLITS = 3
MOST_STUDENTS = 4096


class Verdict(NamedTuple):
    """The pooled log loss of the query responses, averaged over test lengths, and the AUC at full length."""

    loss: float
    auc: float


class Validation:
    def __init__(
        self,
        responses: ResponseMatrix,
        test_length: int,
        seed: int,
        device: torch.device,
        constraints: Constraints = Constraints(),
    ) -> None:
        self.test_length, self._constraints = test_length, constraints
        responses = responses.sample(MOST_STUDENTS, salt("validation students", seed))
        count = min(math.ceil(_WANTED_PREDICTIONS / max(QUERY_SHARE * len(responses.item), 1)), _MOST_SPLITS)
        purposes = ["evaluation", *(f"validation {number}" for number in range(1, count))]
        replays = (
            Replay(responses, query_flags(responses, seed, purpose), test_length, device) for purpose in purposes
        )
        self.replays = [replay for replay in replays if not replay.is_empty]
        self.is_empty = not self.replays

    def test(self, model: ResponseModel, selector: Selector, nodes: int = 1) -> AdaptiveTest:
        return AdaptiveTest(model, selector, FixedLength(self.test_length), nodes, self._constraints)

    def judge(self, test: AdaptiveTest, question_cost: float = 0.0) -> Verdict:
        """Each question asked so far adds its cost to the loss."""
        parts = [replay.predict(test) for replay in self.replays]
        chances, correct, questions = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        loss = log_losses(chances[1:], correct).mean() + question_cost * questions[1:].mean()
        return Verdict(float(loss), float(placements(chances[-1], correct).mean()))
