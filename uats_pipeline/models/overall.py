"""Any model, seen along its overall ability alone."""

import torch
from torch import Tensor

from uats_pipeline.models.interface import Estimate, ResponseModel, trials
from uats_pipeline.models.mirt.uncertain_answer import attenuation

_DRAWS, _CELLS = 128, 2**20


class NormalEstimate(Estimate):
    """An ability and its standard error, taken as a normal distribution."""

    def divergence(self, later: Estimate) -> Tensor:
        ratio, gap = self.standard_error / later.standard_error, (self.ability - later.ability) / later.standard_error
        return (ratio.square() + gap.square() - 1) / 2 - ratio.log()

    def chance_above(self, cut: float) -> Tensor:
        return torch.special.ndtr((self.ability - cut) / self.standard_error)


def overall_curves(model: ResponseModel, abilities: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
    """The expected credit, and the information about overall ability, both (abilities, items).

    `abilities` is (A, D), or (A,) for the overall one alone. The other dimensions vary as in the population.
    """
    if abilities.ndim == 1:
        abilities = torch.nn.functional.pad(abilities[:, None], (0, model.prior(1).mean.shape[1] - 1))
    logit, gradient = model.linearize(abilities, items[None])
    other_variance, worth = gradient[..., 1:].square().sum(-1), trials(model, abilities, items[None])
    flattening = attenuation(other_variance)
    chance = (flattening * logit).sigmoid()
    variance = chance * (1 - chance)
    # The steps of one item share the other dimensions, which limits what more of them can tell.
    worth = worth / (1 + (worth - 1) * variance * other_variance)
    return chance, worth * variance * (flattening * gradient[..., 0]).square()


def mean_gradients(model: ResponseModel, items: int) -> Tensor:
    """Of each item's expected credit, averaged over the population, (items, D).

    Their sum over some items is the direction whose ability best follows those items' expected total (Stein's lemma).
    """
    origin = model.prior(1).mean
    draws = torch.quasirandom.SobolEngine(origin.shape[1], scramble=True, seed=0).draw(_DRAWS)
    bank, total = torch.arange(items, device=model.device)[None], origin.new_zeros(items, origin.shape[1])
    for abilities in torch.special.ndtri(draws.clamp(1e-4, 1 - 1e-4)).to(origin).split(max(_CELLS // total.numel(), 1)):
        logit, gradient = model.linearize(abilities, bank)
        total += ((logit.sigmoid() * (-logit).sigmoid())[..., None] * gradient).sum(0)
    return total / _DRAWS
