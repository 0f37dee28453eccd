"""How validation students judge a bank or a selector. Every choice within a fold is made by this one loss."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.interfaces import Selector
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.base.hashing import salt
from uats_pipeline.evaluation.metrics import log_losses, on_binary_items, placements
from uats_pipeline.models.interface import ResponseModel
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.simulation.query import QUERY_SHARE, query_flags
from uats_pipeline.simulation.replay import Outcomes, Replay
from uats_pipeline.stopping.fixed_length import FixedLength

# Few students give a noisy loss, so they are replayed on several splits until there are this many predictions.
_WANTED_PREDICTIONS = 25_000
_MOST_SPLITS = 3
MOST_STUDENTS = 4096


class Verdict(NamedTuple):
    """The pooled log loss of the query responses, averaged over test lengths, and the AUC at full length.

    `by_student` has each student's `student_id`, with the sum of their `loss` and the number of `responses` behind it.
    """

    loss: float
    auc: float
    by_student: pd.DataFrame | None = None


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
        self._student_ids = responses.student_ids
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
        parts = [(chances, *known, asked) for chances, known, asked in (each.predict(test) for each in self.replays)]
        chances, credit, is_binary, questions = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        losses = log_losses(chances[1:], credit).mean(0) + question_cost * questions[1:].mean(0)
        student = np.concatenate([replay.query_students for replay in self.replays])
        sums = {"loss": np.bincount(student, losses), "responses": np.bincount(student)}
        by_student = pd.DataFrame({"student_id": self._student_ids[: student.max() + 1], **sums})
        return Verdict(
            float(losses.mean()), on_binary_items(placements, chances[-1], Outcomes(credit, is_binary)), by_student
        )
