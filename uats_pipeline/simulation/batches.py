"""Logged responses as padded tensors. Students of like size share a batch, so cost follows responses."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from uats_pipeline.administration.sittings import Pool
from uats_pipeline.base.devices import LEAST_CELLS_PER_STUDENT, cells_per_batch
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.simulation.query import can_be_evaluated


@dataclass(frozen=True)
class Query:
    """Held-back responses, each (S, K). `present` is False for padding."""

    items: Tensor
    credit: Tensor
    present: Tensor


@dataclass(frozen=True)
class ReplayBatch:
    """Attributes:
    students: Their rows in the response matrix, (S,).
    support_answers: The logged answer in each slot of the pool, (S, C).
    query_responses: The positions in the response matrix of ``query.items[query.present]``.
    """

    students: np.ndarray
    pool: Pool
    support_answers: Tensor
    query: Query
    query_responses: np.ndarray

    def answer(self, slots: Tensor) -> Tensor:
        return self.support_answers.gather(1, slots)


def replay_batches(
    responses: ResponseMatrix,
    is_query: np.ndarray | None,
    test_length: int,
    device: torch.device,
    max_students: int | None = None,
) -> list[ReplayBatch]:
    """Batches of the students who can be evaluated at `test_length`. With no split, every response is in both."""
    if is_query is None:
        support = query = _Rows(responses, np.ones(len(responses.item), dtype=bool))
        evaluated = np.flatnonzero(responses.counts >= test_length)
    else:
        support, query = _Rows(responses, ~is_query), _Rows(responses, is_query)
        evaluated = np.flatnonzero(can_be_evaluated(responses, is_query, test_length))
    by_size = evaluated[np.argsort(support.counts[evaluated], kind="stable")]

    def to_device(values: np.ndarray, dtype: torch.dtype) -> Tensor:
        return torch.from_numpy(values).to(device, dtype)

    batches = []
    for students in _cut(by_size, support.counts, cells_per_batch(device), max_students or len(by_size)):
        in_pool, available = support.padded(students)
        held_back, present = query.padded(students)
        pool = Pool(
            items=to_device(responses.item[in_pool], torch.int64),
            available=to_device(available, torch.bool),
            student_keys=responses.student_keys[students].to(device),
            assured=int(support.counts[students].min()),
        )
        to_predict = _query(responses, held_back, present, device)
        answers = to_device(responses.credit[in_pool], torch.float32)
        batches.append(ReplayBatch(students, pool, answers, to_predict, held_back[present]))
    return batches


def record_batches(responses: ResponseMatrix, device: torch.device) -> Iterator[tuple[np.ndarray, Query]]:
    """Students' rows in the matrix, with all of their responses."""
    rows = _Rows(responses, np.ones(len(responses.item), dtype=bool))
    for students in _cut(
        np.argsort(rows.counts, kind="stable"), rows.counts, cells_per_batch(device), len(rows.counts)
    ):
        yield students, _query(responses, *rows.padded(students), device)


def _query(responses: ResponseMatrix, positions: np.ndarray, present: np.ndarray, device: torch.device) -> Query:
    parts = responses.item[positions].astype(np.int64), responses.credit[positions].astype(np.float32), present
    return Query(*(torch.from_numpy(part).to(device) for part in parts))


class _Rows:
    """The flagged responses of each student."""

    def __init__(self, responses: ResponseMatrix, flags: np.ndarray) -> None:
        self.counts = responses.count_per_student(flags)
        self._starts = np.cumsum(self.counts) - self.counts
        self._positions = np.flatnonzero(flags)

    def padded(self, students: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions in the matrix, and which are real. Padding repeats the student's own first response."""
        columns = np.arange(self.counts[students].max())
        present = columns < self.counts[students, None]
        return self._positions[self._starts[students, None] + columns * present], present


def _cut(by_size: np.ndarray, sizes: np.ndarray, max_cells: int, max_students: int) -> list[np.ndarray]:
    groups = []
    while len(by_size):
        next_sizes = sizes[by_size[: min(max_students, max_cells // LEAST_CELLS_PER_STUDENT)]]
        cells = next_sizes * np.arange(1, len(next_sizes) + 1)
        # A batch also ends where a few heavy users would fill it with padding.
        fits = (cells <= max_cells) & (cells - np.cumsum(next_sizes) <= max_cells // 8)
        count = len(fits) if fits.all() else max(int(fits.argmin()), 1)
        groups.append(by_size[:count])
        by_size = by_size[count:]
    return groups
