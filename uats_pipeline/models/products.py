"""The matrix products of calibration, stored sparse or dense, whichever is faster for the log."""

import warnings

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from uats_pipeline.models.matrix import ResponseMatrix

DENSE_ABOVE = 0.15


class ResponseProducts:
    """The 0/1 matrices `observed` and `correct` (students x items) and their transposes, on a device."""

    def __init__(self, responses: ResponseMatrix, device: torch.device) -> None:
        students, items = responses.shape
        self.is_dense = len(responses.item) > DENSE_ABOVE * students * items
        outcomes = sparse.csr_array((responses.correct + 1, responses.item, responses.offsets), responses.shape)
        if self.is_dense:
            table = torch.from_numpy(outcomes.toarray()).to(device)
            self.observed, self.correct = table.clamp(max=1).float(), (table >> 1).float()
            self.observed_t, self.correct_t = self.observed.T, self.correct.T
        else:
            self.observed, self.correct = _compressed(outcomes, device)
            self.observed_t, self.correct_t = _compressed(outcomes.T.tocsr(), device)

    def residuals(self, weight: Tensor, by_student: Tensor, by_item: Tensor) -> Tensor:
        """``correct * weight - by_student @ by_item.T`` where a response exists, laid out for `item_sums`.

        Shapes: `weight` (students,), `by_student` (students, nodes), `by_item` (items, nodes).
        """
        if self.is_dense:
            return (self.correct * weight[:, None]).addmm_(by_student, by_item.T, alpha=-1).mul_(self.observed)
        expected = torch.sparse.sampled_addmm(self.observed_t, by_item, by_student.T, beta=0.0).values()
        return self.correct_t.values() * weight[self.correct_t.col_indices()] - expected

    def item_sums(self, per_response: Tensor) -> Tensor:
        """Add up values laid out like `residuals` for each item."""
        if self.is_dense:
            return per_response.sum(0)
        return torch.segment_reduce(per_response, "sum", offsets=self.observed_t.crow_indices())


def _compressed(outcomes: sparse.csr_array, device: torch.device) -> tuple[Tensor, Tensor]:
    # 32-bit indices go to the sparse kernels without a copy in every product.
    offsets, columns = (
        torch.from_numpy(array.astype(np.int32, copy=False)).to(device) for array in (outcomes.indptr, outcomes.indices)
    )
    correct = torch.from_numpy(outcomes.data - 1).to(device).float()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        observed, right = (
            torch.sparse_csr_tensor(offsets, columns, values, outcomes.shape, check_invariants=False)
            for values in (torch.ones_like(correct), correct)
        )
    return observed, right
