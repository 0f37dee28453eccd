"""Algebra on many small matrices at once, where broadcasting beats batched matmul."""

from torch import Tensor


def outer(vectors: Tensor) -> Tensor:
    return vectors[..., :, None] * vectors[..., None, :]


def times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices * vectors[..., None, :]).sum(-1)


def diagonals(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)


def quadratic_form(vectors: Tensor, matrices: Tensor) -> Tensor:
    """``a' M a`` for each of a student's vectors (S or 1, K, D) and that student's matrix (S, D, D)."""
    if matrices.shape[-1] == 1:
        return vectors[..., 0].square() * matrices[:, 0]
    if len(vectors) == 1 and len(matrices) > matrices.shape[-1]:
        return matrices.flatten(1) @ outer(vectors[0]).flatten(1).T
    return (vectors @ matrices).mul_(vectors).sum(-1)
