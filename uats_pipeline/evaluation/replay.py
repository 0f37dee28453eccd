"""Run tests on logged answers, and predict each student's held-back responses after every question."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import Selector
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.errors import UatsError
from uats_pipeline.evaluation.batches import ReplayBatch, replay_batches
from uats_pipeline.evaluation.traces import Trace
from uats_pipeline.models.interface import ResponseModel
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.stopping.fixed_length import FixedLength


@dataclass(frozen=True)
class ReplayResult:
    """Attributes:
    traces: One row per question asked.
    predictions: One row per query response: `student_id`, `item_id`, `correct`, and the chance of a right
        answer `after_0`, `after_1`, ... questions.
    """

    traces: pd.DataFrame
    predictions: pd.DataFrame


class Replay:
    """One set of students and their split, ready for any number of selectors."""

    def __init__(self, responses: ResponseMatrix, is_query: np.ndarray, test_length: int, model: ResponseModel) -> None:
        self._responses, self._model, self.test_length = responses, model, test_length
        self._batches = replay_batches(responses, is_query, test_length, model.device)
        if not self._batches:
            raise UatsError(f"No student has enough responses for a test of {test_length}. Lower test_length.")

    @torch.no_grad()
    def run(self, selector: Selector) -> ReplayResult:
        test = AdaptiveTest(self._model, selector, FixedLength(self.test_length))
        traces, chances = zip(*(self._run_batch(test, batch) for batch in self._batches), strict=True)

        responses = self._responses
        students = np.concatenate([batch.students for batch in self._batches])
        student_ids = responses.student_ids[np.sort(students)].rename("student_id")
        positions = np.concatenate([batch.query_responses for batch in self._batches])
        chance = np.concatenate(chances)[np.argsort(positions)]
        positions.sort()
        item_ids = responses.item_table["item_id"]
        predictions = {
            "student_id": responses.student_ids[responses.student[positions]],
            "item_id": item_ids.array.take(responses.item[positions]),
            "correct": responses.correct[positions],
            **{f"after_{questions}": column for questions, column in enumerate(chance.T)},
        }
        trace = Trace.join(list(traces), np.argsort(students))
        return ReplayResult(trace.table(student_ids, item_ids), pd.DataFrame(predictions))

    def _run_batch(self, test: AdaptiveTest, batch: ReplayBatch) -> tuple[Trace, np.ndarray]:
        chances: list[Tensor] = []

        def predicting() -> Iterator[Sittings]:
            for sittings in test.run(batch.pool, batch.answer):
                chances.append(self._model.predict(sittings.belief, batch.query.items))
                yield sittings

        trace = Trace.follow(predicting())
        return trace, torch.stack(chances, dim=-1)[batch.query.present].cpu().numpy()


def chances_by_length(predictions: pd.DataFrame) -> np.ndarray:
    """The `after_` columns of a predictions table, (lengths, responses), starting at no questions."""
    return predictions.filter(regex=r"^after_\d+$").to_numpy().T
