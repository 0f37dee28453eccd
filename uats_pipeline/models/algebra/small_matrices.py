"""Algebra on many small matrices at once."""

import torch
from torch import Tensor


def lookup(rows: Tensor, columns: Tensor) -> Tensor:
    """The entries of `rows` (S or 1, N) at `columns` (S, K). It is twice as fast as `take`."""
    students = columns.shape[0]
    return (rows if students == 1 else rows.expand(students, -1)).gather(1, columns)


def outer(vectors: Tensor) -> Tensor:
    return vectors[..., :, None] * vectors[..., None, :]


def times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices @ vectors[..., None])[..., 0]


def along(vectors: Tensor, direction: Tensor) -> Tensor:
    """The product of each of a student's vectors (S or 1, K, D) with that student's direction (S, D)."""
    if direction.shape[1] == 1:
        return vectors[..., 0] * direction
    return direction @ vectors[0].T if len(vectors) == 1 else (direction[:, None] @ vectors.mT)[:, 0]


def diagonals(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)


def quadratic_form(vectors: Tensor, matrices: Tensor) -> Tensor:
    """``a' M a`` for each of a student's vectors (S or 1, K, D) and that student's matrix (S, D, D)."""
    if matrices.shape[-1] == 1:
        return vectors[..., 0].square() * matrices[:, 0]
    if len(vectors) == 1 and len(matrices) > matrices.shape[-1]:
        return matrices.flatten(1) @ outer(vectors[0]).flatten(1).T
    # Over so short an axis, a product is several times faster than `sum`.
    return (vectors @ matrices).mul_(vectors) @ matrices.new_ones(matrices.shape[-1])


def inverses(matrices: Tensor) -> Tensor:
    """By Gauss-Jordan elimination with no pivoting, so for positive definite matrices (N, D, D) or ones like them.

    LAPACK takes the matrices one by one. With N as the fastest axis, each step here is one sweep over all of them.
    """
    swept = matrices.permute(1, 2, 0).clone(memory_format=torch.contiguous_format)
    for pivot in range(len(swept)):
        column = swept[:, pivot].clone()
        swept[:, pivot], swept[pivot, pivot] = 0, 1
        row = swept[pivot] / column[pivot]
        swept.addcmul_(column[:, None], row, value=-1)
        swept[pivot] = row
    return swept.permute(2, 0, 1).contiguous()
