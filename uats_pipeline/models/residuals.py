"""The leading directions of what one dimension leaves unexplained."""

import torch
from torch import Tensor

from uats_pipeline.models.products import ResponseProducts

_SPARE_DIRECTIONS = 8


def residual_directions(
    products: ResponseProducts, score: Tensor, information: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """By subspace iteration, from each response's residual and its variance.

    Gives `count` unit vectors over the items, (items, count), and their singular values with a few more.
    """
    residuals, residuals_t = products.matrix(score), products.transposed(score)
    # Without this scaling, the directions would describe a few heavy users.
    item_scale = (products.item_sums(information) + 3).rsqrt()[:, None]
    student_scale = (products.matrix(information) @ torch.ones_like(item_scale) + 3).rsqrt()
    shape, generator = (products.items, count + _SPARE_DIRECTIONS), torch.Generator().manual_seed(0)
    directions = torch.randn(shape, generator=generator).to(item_scale)
    for _ in range(6):
        of_students = torch.linalg.qr(student_scale * (residuals @ (item_scale * directions))).Q
        directions = item_scale * (residuals_t @ (student_scale * of_students))
    vectors, values, _ = torch.linalg.svd(directions.cpu(), full_matrices=False)
    return vectors[:, :count].to(item_scale), values.to(item_scale)
