"""Keeps a one-dimensional test from leaning on items that share something which the model lacks.

The items of highest slope often measure one side of a subject, and their errors then add up. In several dimensions
the belief's covariance already spreads the picks.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.models.algebra.products import ResponseProducts
from uats_pipeline.models.algebra.residuals import residual_directions

_FACTORS = 6
# One weight must learn as fast as a whole layer does.
_GAIN = 8.0
_STARTING_PENALTY = 0.15


class ResidualBalance(nn.Module):
    """Penalises a candidate whose residuals go with those of the items given so far. Until `fit`, it is zero."""

    factors: Tensor

    def __init__(self, items: int) -> None:
        super().__init__()
        self.register_buffer("factors", torch.zeros(items, _FACTORS))
        self.penalty = nn.Parameter(torch.tensor(_STARTING_PENALTY / _GAIN))

    def forward(self, sittings: Sittings, candidates: Tensor) -> Tensor:
        given, counted = sittings.given
        lean = counted.to(self.factors)[:, None] @ embedding(given, self.factors)
        return (lean @ embedding(candidates, self.factors).mT)[:, 0] * (
            self.penalty * (-_GAIN / (1 + sittings.place) ** 0.5)
        )

    def fit(self, products: ResponseProducts, credit: Tensor, chance: Tensor) -> None:
        """From the credit of each training response, and that expected at its student's estimate."""
        score, information = (products.present * values for values in (credit - chance, chance * (1 - chance)))
        vectors, values = residual_directions([(products, score, information)], _FACTORS)
        # Each direction counts by how far it stands above the next ones, which are noise.
        count = min(_FACTORS, len(values) - 1)
        factors = vectors[:, :count] * (values[:count].square() - values[count].square()).sqrt()
        self.factors[:, :count] = factors / factors.square().sum(1).mean().sqrt().clamp(min=1e-9)
