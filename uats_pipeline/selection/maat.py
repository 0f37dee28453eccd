"""Model-agnostic adaptive testing (Bi et al., 2020)."""

import torch
from torch import Tensor
from torch.nn.functional import embedding

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.models.skills import rarest_skills, skill_matrix

SHORTLIST = 10
_NEIGHBOURS = 10
_MOST_COMPARED = 2048


class MaatSelector:
    """Of the 10 items of largest expected model change, the one that adds most to ``sum_k w_k c_k / (c_k + 1)``.

    The expected change is the mean of ``|g(mark)|``, and c_k counts the asked items of skill k. Ties in coverage
    go to the larger change, which is all there is to go by in a bank with no skills.
    """

    def __init__(self, context: SelectorContext) -> None:
        self._model, table = context.model, context.bank.parameters
        q_matrix = skill_matrix(table["skills"])
        codes, _ = rarest_skills(q_matrix, context.bank.evidence, max(int(q_matrix.sum(1).max()), 1))
        self._skills = torch.as_tensor(codes, device=self._model.device)
        density = item_density(context)
        totals = density.new_zeros(q_matrix.shape[1] + 1).index_add_(
            0, self._skills.flatten(), density.repeat_interleave(codes.shape[1])
        )
        # Code 0 is no skill, and is worth nothing.
        self.skill_weights = totals * density.new_tensor([0.0, *(1 / q_matrix.sum(0))])

    def scores(self, sittings: Sittings) -> Tensor:
        curves = self._model.mark_curves(sittings.belief.mean, sittings.pool.items)
        change = (curves.chances * curves.scores.abs()).sum(0) * curves.direction.norm(dim=-1)
        change = torch.where(sittings.eligible, change, -1)
        slots = change.topk(min(SHORTLIST, change.shape[1])).indices
        gain = self._coverage_gain(sittings, sittings.pool.items_at(slots))
        rank = gain.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
        # Outside the shortlist the order is that of the change, for when a random pick reaches past it.
        return (change / (1 + change.abs())).scatter(1, slots, (SHORTLIST + 1 - rank).to(change))

    def _coverage_gain(self, sittings: Sittings, candidates: Tensor) -> Tensor:
        asked, counted = sittings.given
        skills = (embedding(asked, self._skills) * counted[..., None]).flatten(1)
        counts = skills.new_zeros(len(skills), len(self.skill_weights)).scatter_add_(1, skills, torch.ones_like(skills))
        gains, wanted = self.skill_weights / ((counts + 1) * (counts + 2)), embedding(candidates, self._skills)
        return gains.gather(1, wanted.flatten(1)).view_as(wanted).sum(-1)


def item_density(context: SelectorContext) -> Tensor:
    """Each item's mean similarity to its nearest neighbours.

    Its embedding is what calibration learned of it: its logit for the mean student, and that logit's gradient.
    """
    model = context.model
    logit, gradient = model.linearize(model.prior(1).mean, torch.arange(len(context.bank), device=model.device)[None])
    points = torch.cat([logit[0, :, None], gradient[0]], dim=1)
    compared = points[:: -(-len(points) // _MOST_COMPARED)]
    nearest = [
        torch.cdist(part, compared).topk(min(_NEIGHBOURS + 1, len(compared)), largest=False).values
        for part in points.split(_MOST_COMPARED)
    ]
    # The very nearest is the item itself, or in a large bank's sample stands for it.
    return (-torch.cat(nearest)[:, min(1, len(compared) - 1) :].square()).exp().mean(1)
