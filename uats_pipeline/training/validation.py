"""How validation students judge a bank or a selector. Every choice within a fold is made by this one loss."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from uats_pipeline.administration.aim import Aim
from uats_pipeline.administration.constraints.limits import Constraints
from uats_pipeline.administration.interfaces import Selector, StoppingRule
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.base.hashing import salt
from uats_pipeline.models.interface import ResponseModel
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.simulation.query import QUERY_SHARE
from uats_pipeline.simulation.replay import Replay
from uats_pipeline.stopping.fixed_length import FixedLength
from uats_pipeline.training.goals import Goal, split_for

# Few students give a noisy loss, so they are replayed on several splits until there are this many predictions.
_WANTED_PREDICTIONS = 25_000
_MOST_SPLITS = 3
MOST_STUDENTS = 4096


class Verdict(NamedTuple):
    """The goal's loss, averaged over test lengths, and under the goal `answers` the AUC at full length.

    `by_student` has each student's `student_id`, with the sum of their `loss` and its weight as `responses`.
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
        aim: Aim = Aim(),
    ) -> None:
        self.test_length, self._constraints, self.aim = test_length, constraints, aim
        responses = responses.sample(MOST_STUDENTS, salt("validation students", seed))
        self._student_ids, self.replays = responses.student_ids, []
        count = min(math.ceil(_WANTED_PREDICTIONS / max(QUERY_SHARE * len(responses.item), 1)), _MOST_SPLITS)
        for purpose in ["evaluation", *(f"validation {number}" for number in range(1, count))]:
            students, is_query = split_for(aim, responses, seed, purpose)
            if not (replay := Replay(students, is_query, test_length, device)).is_empty:
                self.replays.append(replay)
            if is_query is None:
                break
        self.is_empty = not self.replays

    def test(
        self, model: ResponseModel, selector: Selector, nodes: int = 1, stopping: StoppingRule | None = None
    ) -> AdaptiveTest:
        return AdaptiveTest(model, selector, stopping or FixedLength(self.test_length), nodes, self._constraints)

    def judge(self, test: AdaptiveTest, goal: Goal, question_cost: float = 0.0) -> Verdict:
        """Each question asked so far adds its cost to the loss."""
        student, weight, loss, cost, auc = goal.losses(self.replays, test)
        by_length = goal.length_weights(np.average(cost, 0, weight), self.test_length)
        losses = weight * ((loss + question_cost * goal.unit * cost) @ by_length)
        sums = {"loss": np.bincount(student, losses), "responses": np.bincount(student, weight)}
        by_student = pd.DataFrame({"student_id": self._student_ids[: student.max() + 1], **sums})
        return Verdict(float(losses.sum() / weight.sum()), auc, by_student)


def paired_difference(ours: pd.DataFrame, theirs: pd.DataFrame) -> tuple[float, float, int]:
    """Of two `Verdict.by_student`: our loss less theirs, its standard error, and the number of students."""
    is_judged = ours["responses"].to_numpy() > 0
    excess, weight = (ours["loss"] - theirs["loss"]).to_numpy()[is_judged], ours["responses"].to_numpy()[is_judged]
    difference = excess.sum() / weight.sum()
    spread = np.std(excess - weight * difference, ddof=1) if len(excess) > 1 else np.inf
    return float(difference), float(spread * np.sqrt(len(excess)) / weight.sum()), len(excess)
