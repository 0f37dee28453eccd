"""The log as a sparse students x items matrix, which is how the numerical code reads it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from torch import Tensor

from uats_pipeline.base.hashing import mix, text_keys
from uats_pipeline.base.ids import are_among
from uats_pipeline.errors import UatsError
from uats_pipeline.ingest.log import ResponseLog, credit_of, is_partial


@dataclass(frozen=True)
class ResponseMatrix:
    """Responses in compressed rows, sorted by student and item.

    Attributes:
        student_ids: Sorted.
        item_table: The log's items. Their row numbers are the item indices.
        offsets: Student `s` owns the responses ``offsets[s]:offsets[s + 1]``.
        item: The item index of each response.
        credit: Each response's mark as a share of the maximum. Whole numbers in a log with no partial credit.
        has_partial_credit: For each item: whether it has any in the whole log, of which this may be a part.
    """

    student_ids: pd.Index
    item_table: pd.DataFrame
    offsets: np.ndarray
    item: np.ndarray
    credit: np.ndarray
    has_partial_credit: np.ndarray

    @classmethod
    def from_log(cls, log: ResponseLog) -> "ResponseMatrix":
        return cls.from_tables(log.responses[["student_id", "item_id", *log.outcome_columns]], log.items)

    @classmethod
    def from_tables(cls, responses: pd.DataFrame, items: pd.DataFrame) -> "ResponseMatrix":
        with ThreadPoolExecutor(1) as beside:
            items_found = beside.submit(pc.index_in, pa.array(responses["item_id"]), pa.array(items["item_id"]))
            student, student_ids = pd.factorize(responses["student_id"], sort=True)
        item = items_found.result()
        if item.null_count:
            raise UatsError("The log has responses to items that are missing from its item table.")
        # Stored with 1 added, because a sparse matrix may drop zeros.
        outcome = credit_of(responses) + 1
        rows = sparse.csr_array((outcome, (student, item.to_numpy())), (len(student_ids), len(items)))
        if rows.nnz != len(outcome):
            raise UatsError("The log repeats a student and item. Read it with read_responses first.")
        credit, has_partial_credit = rows.data - 1, np.zeros(len(items), dtype=bool)
        if credit.dtype != np.int8:
            credit, has_partial_credit[rows.indices[is_partial(credit)]] = credit.astype(np.float32), True
        return cls(student_ids, items.reset_index(drop=True), rows.indptr, rows.indices, credit, has_partial_credit)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.student_ids), len(self.item_table)

    @cached_property
    def counts(self) -> np.ndarray:
        """Responses per student."""
        return np.diff(self.offsets)

    @cached_property
    def student(self) -> np.ndarray:
        """The student index of each response."""
        return np.repeat(np.arange(len(self.student_ids)), self.counts)

    @cached_property
    def correct(self) -> np.ndarray:
        """For each response: 1 for full marks, and otherwise 0."""
        return self.credit if self.credit.dtype == np.int8 else (self.credit == 1).view(np.int8)

    @cached_property
    def student_keys(self) -> Tensor:
        return text_keys(self.student_ids.tolist())

    @cached_property
    def item_outcomes(self) -> np.ndarray:
        """Answers short of full marks, and those with full marks, to each item, (items, 2)."""
        return np.bincount(2 * self.item + self.correct, minlength=2 * self.shape[1]).reshape(-1, 2)

    def item_credit(self, chosen: np.ndarray | None = None) -> np.ndarray:
        """The credit missed and the credit earned on each item, (items, 2), in all responses or the chosen ones."""
        if chosen is None and self.credit.dtype == np.int8:
            return self.item_outcomes
        item, credit = (values if chosen is None else values[chosen] for values in (self.item, self.credit))
        return np.stack([np.bincount(item, part, self.shape[1]) for part in (1 - credit, credit)], axis=1)

    @property
    def is_answered(self) -> np.ndarray:
        """For each item."""
        return self.item_outcomes.sum(1) > 0

    def with_omissions(self) -> "ResponseMatrix":
        """For a fixed form: an answer of no marks wherever a student omitted an item that others answered."""
        students, on_form = self.shape[0], np.flatnonzero(self.is_answered).astype(self.item.dtype)
        if len(self.item) == students * len(on_form):
            return self
        credit = np.zeros((students, len(on_form)), self.credit.dtype)
        credit[self.student, np.searchsorted(on_form, self.item)] = self.credit
        offsets = np.arange(students + 1) * len(on_form)
        return replace(self, offsets=offsets, item=np.tile(on_form, students), credit=credit.ravel())

    def of_students(self, student_ids: pd.Series | pd.Index) -> "ResponseMatrix":
        """The rows of these students. Every item keeps its index."""
        return self.of_rows(are_among(self.student_ids, student_ids))

    def sample(self, students: int, key: int) -> "ResponseMatrix":
        """At most this many students, chosen by a hash of their ids."""
        if self.shape[0] <= students:
            return self
        keys = mix(self.student_keys, key)
        return self.of_rows((keys <= keys.kthvalue(students).values).numpy())

    def of_rows(self, chosen: np.ndarray) -> "ResponseMatrix":
        kept = np.repeat(chosen, self.counts)
        return replace(
            self,
            student_ids=self.student_ids[chosen],
            offsets=np.concatenate([[0], np.cumsum(self.counts[chosen])]),
            item=self.item[kept],
            credit=self.credit[kept],
        )

    def blocks(self, size: int, per_student: int = 0) -> list["ResponseMatrix"]:
        """Runs of students with about `size` responses in each, where a student counts as `per_student` more."""
        ends = self.offsets + per_student * np.arange(len(self.offsets))
        cuts = np.unique(np.searchsorted(ends, np.linspace(0, ends[-1], -(-ends[-1] // size) + 1)))
        return [self._between(start, stop) for start, stop in pairwise(cuts)]

    def _between(self, start: int, stop: int) -> "ResponseMatrix":
        offsets = self.offsets[start : stop + 1]
        kept = slice(offsets[0], offsets[-1])
        rows = self.student_ids[start:stop], self.item_table, offsets - offsets[0]
        return ResponseMatrix(*rows, self.item[kept], self.credit[kept], self.has_partial_credit)

    def regrouped(self, times: np.ndarray, item: np.ndarray, correct: np.ndarray, items: int) -> "ResponseMatrix":
        """The same students with other, nameless items, of which each response gives this many `times`."""
        offsets = np.concatenate([[0], np.cumsum(times)])[self.offsets]
        answers = item.astype(np.int32), correct.astype(np.int8), np.zeros(items, dtype=bool)
        return ResponseMatrix(self.student_ids, pd.DataFrame(index=range(items)), offsets, *answers)

    def of_items(self, chosen: np.ndarray) -> "ResponseMatrix":
        """The columns of these items, numbered anew. Students who answered none of them are left out."""
        kept = chosen[self.item]
        counts = self.count_per_student(kept)
        return ResponseMatrix(
            self.student_ids[counts > 0],
            self.item_table[chosen].reset_index(drop=True),
            np.concatenate([[0], np.cumsum(counts[counts > 0])]),
            (np.cumsum(chosen, dtype=self.item.dtype) - 1)[self.item[kept]],
            self.credit[kept],
            self.has_partial_credit[chosen],
        )

    def on_items(self, item_table: pd.DataFrame) -> "ResponseMatrix":
        """The answers to the items of another table that is sorted by id, numbered as they are there."""
        index = pd.Index(item_table["item_id"]).get_indexer(self.item_table["item_id"])
        kept = self if (index >= 0).all() else self.of_items(index >= 0)
        index, has_partial_credit = index[index >= 0].astype(self.item.dtype), np.zeros(len(item_table), dtype=bool)
        has_partial_credit[index] = kept.has_partial_credit
        return replace(kept, item_table=item_table, item=index[kept.item], has_partial_credit=has_partial_credit)

    def count_per_student(self, flags: np.ndarray) -> np.ndarray:
        """How many of each student's responses are flagged."""
        return np.diff(np.concatenate([[0], np.cumsum(flags)])[self.offsets])
