"""A sparse matrix to multiply dense ones by."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

# Narrower rows take a far slower path through the sampled product.
_LEAST_WIDTH = 16


@dataclass(frozen=True)
class SparseRows:
    """Row `r` has the `values` at ``offsets[r]:offsets[r + 1]``, in those `columns`."""

    offsets: Tensor
    columns: Tensor
    values: Tensor

    @classmethod
    def of(cls, matrix: sparse.sparray, like: Tensor) -> "SparseRows":
        rows = sparse.csr_array(matrix)
        offsets, columns = (indices(array, like.device) for array in (rows.indptr, rows.indices))
        return cls(offsets, columns, torch.from_numpy(rows.data).to(like))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __matmul__(self, dense: Tensor) -> Tensor:
        """As a weighted sum of `dense`'s rows, which is two or three times as fast as torch's sparse product."""
        table = dense.reshape(len(dense), -1).contiguous()
        sums = embedding_bag(
            self.columns, table, self.offsets, mode="sum", per_sample_weights=self.values, include_last_offset=True
        )
        return sums.view(len(self), *dense.shape[1:])

    def dot(self, by_row: Tensor, by_column: Tensor) -> Tensor:
        """For each entry: its row of `by_row` times its row of `by_column`."""
        padding, shape = (0, max(_LEAST_WIDTH - by_row.shape[1], 0)), (len(by_row), len(by_column))
        if padding[1]:
            by_row, by_column = pad(by_row, padding), pad(by_column, padding)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
            pattern = torch.sparse_csr_tensor(self.offsets, self.columns, self.values, shape, check_invariants=False)
        return torch.sparse.sampled_addmm(pattern, by_row.contiguous(), by_column.contiguous().T, beta=0.0).values()


def indices(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array.astype(np.int32, copy=False)).to(device)
