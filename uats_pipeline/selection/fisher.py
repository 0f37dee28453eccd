"""Maximum Fisher information."""

from torch import Tensor

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.models.algebra.small_matrices import quadratic_form
from uats_pipeline.models.logistic.items import LogisticItems


class FisherSelector:
    """Score ``p (1 - p) a' S a`` at the current estimate, where S is the belief's covariance.

    In one dimension that orders items by their information ``a^2 p (1 - p)``. In several, it orders them by
    the gain in the determinant of the belief's precision. With partial credit, the mark's information takes the place
    of ``p (1 - p)``.
    """

    def __init__(self, context: SelectorContext) -> None:
        self._model = context.model

    def scores(self, sittings: Sittings) -> Tensor:
        information, gradient = self._information(sittings.belief.mean, sittings.pool.items)
        # With one dimension, S scales all of a student's scores alike, and need not be computed.
        reach = (
            gradient.squeeze(2).square()
            if gradient.shape[2] == 1
            else quadratic_form(gradient, sittings.belief.covariance)
        )
        return information.mul_(reach)

    def _information(self, ability: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        if self._model.has_partial_credit and isinstance(self._model, LogisticItems):
            return self._model.mark_information(ability, items)
        logit, gradient = self._model.linearize(ability, items)
        # p (1 - p) from the smaller of the two, which keeps its precision far out in either tail.
        tail = logit.abs_().neg_().sigmoid_()
        return tail.addcmul_(tail, tail, value=-1), gradient
