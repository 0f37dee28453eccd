"""Run tests on logged answers, and predict each student's held-back responses after every stage."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.administration.sittings import Pool, Sittings
from uats_pipeline.errors import UatsError
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.simulation.batches import ReplayBatch, replay_batches
from uats_pipeline.simulation.traces import Trace


@dataclass(frozen=True)
class ReplayResult:
    """Attributes:
    traces: One row per question asked.
    predictions: One row per query response: `student_id`, `item_id`, `correct`, and the chance of a right
        answer `after_0`, `after_1`, ... stages. In a CAT, a stage is one question. In a log with partial credit,
        those are the expected credit, and `credit` is filled for the items that have it.
    """

    traces: pd.DataFrame
    predictions: pd.DataFrame


class Outcomes(NamedTuple):
    """Each predicted response's `credit`, and whether its item `is_binary`: right or wrong in the whole log."""

    credit: np.ndarray
    is_binary: np.ndarray

    @classmethod
    def of(cls, predictions: pd.DataFrame) -> "Outcomes":
        correct = predictions["correct"].to_numpy(bool)
        if "credit" not in predictions:
            return cls(correct, np.ones(len(correct), dtype=bool))
        is_binary = predictions["credit"].isna().to_numpy()
        return cls(np.where(is_binary, correct, predictions["credit"]), is_binary)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Those of a table of predictions."""
        partial = {} if self.is_binary.all() else {"credit": np.where(self.is_binary, np.nan, self.credit)}
        return {"correct": (self.credit == 1).view(np.int8), **partial}


class Replay:
    """The students who can take a test of `test_length`, and their split, ready for any number of tests."""

    def __init__(
        self, responses: ResponseMatrix, is_query: np.ndarray | None, test_length: int, device: torch.device
    ) -> None:
        self.responses, self.test_length = responses, test_length
        self.batches = replay_batches(responses, is_query, test_length, device)

    @property
    def is_empty(self) -> bool:
        return not self.batches

    @property
    def pools(self) -> list[Pool]:
        return [batch.pool for batch in self.batches]

    @property
    def query_students(self) -> np.ndarray:
        """The student's row for each query response, in the order of `predict`."""
        return self.responses.student[np.concatenate([batch.query_responses for batch in self.batches])]

    def run(self, test: AdaptiveTest) -> ReplayResult:
        traces, chances, positions = self._run(test)
        responses, item_ids = self.responses, self.responses.item_table["item_id"]
        order = np.argsort(positions)
        positions = positions[order]
        predictions = {
            "student_id": responses.student_ids[responses.student[positions]],
            "item_id": item_ids.array.take(responses.item[positions]),
            **self._outcomes(positions).columns,
            **{f"after_{stages}": column[order] for stages, column in enumerate(chances)},
        }
        students = np.concatenate([batch.students for batch in self.batches])
        student_ids = responses.student_ids[np.sort(students)].rename("student_id")
        return ReplayResult(
            Trace.join(traces, np.argsort(students)).table(student_ids, responses.item_table), pd.DataFrame(predictions)
        )

    def predict(self, test: AdaptiveTest, costs: np.ndarray | None = None) -> tuple[np.ndarray, Outcomes, np.ndarray]:
        """With no tables built: the query responses' chances, their outcomes, and the questions asked before each.

        The first and the last are (1 + stages, responses). With `costs`, each item counts as that many questions.
        """
        traces, chances, positions = self._run(test)
        trace = Trace.join(traces)
        cost = trace.was_asked * (1 if costs is None else costs[trace.items])
        asked = np.stack([(cost * (trace.stage <= stage)).sum(1) for stage in range(len(chances))])
        repeats = torch.cat([batch.query.present.sum(1) for batch in self.batches]).cpu().numpy()
        return chances, self._outcomes(positions), asked.astype(np.float32).repeat(repeats, axis=1)

    def _outcomes(self, positions: np.ndarray) -> Outcomes:
        responses = self.responses
        return Outcomes(responses.credit[positions], ~responses.has_partial_credit[responses.item[positions]])

    @torch.inference_mode()
    def _run(self, test: AdaptiveTest) -> tuple[list[Trace], np.ndarray, np.ndarray]:
        if self.is_empty:
            raise UatsError(f"No student has enough responses for a test of {self.test_length}. Lower test_length.")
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
