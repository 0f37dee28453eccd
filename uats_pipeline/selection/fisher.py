"""Maximum Fisher information."""

from typing import NamedTuple

import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import SelectorContext, Shortlist
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.models.algebra.small_matrices import quadratic_form
from uats_pipeline.models.interface import Posterior
from uats_pipeline.models.logistic.grid_model import ABILITY_LIMIT, GridModel
from uats_pipeline.models.logistic.items import LogisticItems

_BAND, _ROUNDING = 1 / 32, 1e-4
_SPARE, _RANKED, _LEAST_CELLS = 16, 128, 2**17


class _Ranking(NamedTuple):
    """For each band of ability: the slots of `items` that can have the most information in it, and how much."""

    items: Tensor
    ceilings: Tensor
    slots: Tensor
    leading: dict[int, Tensor]
    """The first so many of each band's slots, in ascending order."""


class FisherSelector:
    """Score ``p (1 - p) a' S a`` at the current estimate, where S is the belief's covariance.

    In one dimension that orders items by their information ``a^2 p (1 - p)``. In several, it orders them by
    the gain in the determinant of the belief's precision. With partial credit, the mark's information takes the place
    of ``p (1 - p)``.
    """

    def __init__(self, context: SelectorContext) -> None:
        self._model = context.model
        self._ranking: _Ranking | None = None
        self._has_simple_curves = isinstance(self._model, GridModel) and not self._model.has_partial_credit

    def scores(self, sittings: Sittings) -> Tensor:
        return self._scores(sittings.belief, sittings.pool.items)

    def sure_shortlist(self, sittings: Sittings) -> Shortlist | None:
        """For many students who share their items: those that can be the most informative near each one's ability."""
        items, length = sittings.pool.items, sittings.place + _SPARE
        is_worthwhile = sittings.eligible.numel() >= _LEAST_CELLS and length < min(_RANKED, items.shape[1] // 3)
        if not (is_worthwhile and self._has_simple_curves and len(items) == 1):
            return None
        if self._ranking is None or not torch.equal(self._ranking.items, items):
            self._ranking = self._ranked(items)
        band = ((sittings.belief.ability + ABILITY_LIMIT) / _BAND).long().clamp_(0, len(self._ranking.slots) - 1)
        if length not in self._ranking.leading:
            self._ranking.leading[length] = self._ranking.slots[:, :length].sort().values
        slots = self._ranking.leading[length].index_select(0, band)
        scores = self._scores(sittings.belief, sittings.pool.items_at(slots))
        return Shortlist(slots, scores, self._ranking.ceilings[band, length, None])

    def _ranked(self, items: Tensor) -> _Ranking:
        edges = torch.arange(-ABILITY_LIMIT, ABILITY_LIMIT + _BAND, _BAND, device=items.device)[:, None]
        information, gradient = self._information(edges, items)
        at_edges = information * gradient.squeeze(2).square()
        # The log of information bends by at most the squared slope, which limits its rise between two edges.
        slopes = self._model.anticipate(self._model.prior(1), items)[1].squeeze(2)
        rise = ((slopes * _BAND).square() / 4 + _ROUNDING).exp()
        ceilings = at_edges[1:].maximum(at_edges[:-1]) * rise
        return _Ranking(items, *ceilings.topk(min(_RANKED, items.shape[1])), {})

    def _scores(self, belief: Posterior, items: Tensor) -> Tensor:
        information, gradient = self._information(belief.mean, items)
        # With one dimension, S scales all of a student's scores alike, and need not be computed.
        reach = gradient.squeeze(2).square() if gradient.shape[2] == 1 else quadratic_form(gradient, belief.covariance)
        return information.mul_(reach)

    def _information(self, ability: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        if self._model.has_partial_credit and isinstance(self._model, LogisticItems):
            return self._model.mark_information(ability, items)
        logit, gradient = self._model.linearize(ability, items)
        # p (1 - p) from the smaller of the two, which keeps its precision far out in either tail.
        tail = logit.abs_().neg_().sigmoid_()
        return tail.addcmul_(tail, tail, value=-1), gradient
