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
    """One set of students and their split, ready for any number of models and selectors."""

    def __init__(self, responses: ResponseMatrix, is_query: np.ndarray, test_length: int, device: torch.device) -> None:
        self.responses, self.test_length = responses, test_length
        self.batches = replay_batches(responses, is_query, test_length, device)

    @property
    def is_empty(self) -> bool:
        return not self.batches

    def run(self, model: ResponseModel, selector: Selector) -> ReplayResult:
        traces, chances, positions = self._run(model, selector)
        responses, item_ids = self.responses, self.responses.item_table["item_id"]
        order = np.argsort(positions)
        positions = positions[order]
        predictions = {
            "student_id": responses.student_ids[responses.student[positions]],
            "item_id": item_ids.array.take(responses.item[positions]),
            "correct": responses.correct[positions],
            **{f"after_{questions}": column[order] for questions, column in enumerate(chances)},
        }
        students = np.concatenate([batch.students for batch in self.batches])
        student_ids = responses.student_ids[np.sort(students)].rename("student_id")
        return ReplayResult(
            Trace.join(traces, np.argsort(students)).table(student_ids, item_ids), pd.DataFrame(predictions)
        )

    def predict(self, model: ResponseModel, selector: Selector) -> tuple[np.ndarray, np.ndarray]:
        """The query responses' chances (lengths, responses) and their outcomes, without building tables."""
        _, chances, positions = self._run(model, selector)
        return chances, self.responses.correct[positions].astype(bool)

    @torch.no_grad()
    def _run(self, model: ResponseModel, selector: Selector) -> tuple[list[Trace], np.ndarray, np.ndarray]:
        if self.is_empty:
            raise UatsError(f"No student has enough responses for a test of {self.test_length}. Lower test_length.")
        test = AdaptiveTest(model, selector, FixedLength(self.test_length))
        traces, chances = zip(*(_run_batch(test, batch) for batch in self.batches), strict=True)
        positions = np.concatenate([batch.query_responses for batch in self.batches])
        return list(traces), np.concatenate(chances, axis=1), positions


def _run_batch(test: AdaptiveTest, batch: ReplayBatch) -> tuple[Trace, np.ndarray]:
    chances: list[Tensor] = []

    def predicting() -> Iterator[Sittings]:
        for sittings in test.run(batch.pool, batch.answer):
            chances.append(test.model.predict(sittings.belief, batch.query.items))
            yield sittings

    trace = Trace.follow(predicting())
    return trace, torch.stack(chances)[:, batch.query.present].cpu().numpy()


def chances_by_length(predictions: pd.DataFrame) -> np.ndarray:
    """The `after_` columns of a predictions table, (lengths, responses), starting at no questions."""
    return predictions.filter(regex=r"^after_\d+$").to_numpy().T
