"""What an answer would tell, to first order. An item's Fisher information is ``w a a'``.

Here `a` is the gradient of the item's logit in ability, and ``w = p (1 - p)``.
"""

from torch import Tensor


def answer_variance(logit: Tensor) -> Tensor:
    """``p (1 - p)``, in a form that keeps its precision far out in either tail."""
    tail = logit.abs().neg_().sigmoid_()
    return tail.addcmul_(tail, tail, value=-1)


def quadratic_form(vectors: Tensor, matrices: Tensor) -> Tensor:
    """``a' M a`` for each of a student's vectors (S or 1, K, D) and that student's matrix (S, D, D)."""
    if matrices.shape[-1] == 1:
        return vectors[..., 0].square() * matrices[:, 0]
    return ((vectors @ matrices) * vectors).sum(-1)
