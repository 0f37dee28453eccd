"""NeuralCDM as a response model: the network is frozen, and a student's proficiencies are fitted to their answers.

The ability vector is standard normal. Its first entry is overall proficiency, and each later one is what a
skill adds to that. A belief is the posterior mode, with a Laplace covariance. The network has one output, so
partial credit counts as that fraction of one right answer.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from uats_pipeline.base.devices import cells_per_batch
from uats_pipeline.models.algebra.small_matrices import diagonals, quadratic_form
from uats_pipeline.models.interface import Posterior
from uats_pipeline.models.marks.scheme import MarkCurves
from uats_pipeline.models.mirt.gaussian_model import GaussianBelief
from uats_pipeline.models.mirt.uncertain_answer import UncertainAnswer
from uats_pipeline.models.neural_cdm.network import HIDDEN, respond

_NEWTON_STEPS = 4
_LONGEST_STEP = 1.0


@dataclass(frozen=True)
class RefittedBelief(GaussianBelief):
    """Keeps the answers so far, each (S, T), because every update fits all of them again."""

    items: Tensor
    credit: Tensor
    weights: Tensor


class NeuralCdmModel:
    has_partial_credit = False

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self._weights = weights | {"skills": weights["skills"].long()}
        self._centre, (self._overall_sd, self._skill_sd) = weights["centre"], weights["spread"]
        self.device = self._centre.device

    def prior(self, students: int) -> RefittedBelief:
        standard, nothing = (
            GaussianBelief.standard(students, len(self._centre), self._centre),
            self._centre.new_zeros(students, 0),
        )
        return RefittedBelief(standard.mean, standard.covariance, nothing.long(), nothing, nothing)

    def update(self, belief: RefittedBelief, items: Tensor, credit: Tensor, weights: Tensor) -> RefittedBelief:
        history = zip((belief.items, belief.credit, belief.weights), (items, credit, weights), strict=True)
        items, credit, counted = (torch.cat([old, new.to(old)], dim=1) for old, new in history)
        ability = belief.mean
        for _ in range(_NEWTON_STEPS):
            logit, gradient = self.linearize(ability, items)
            chance = logit.sigmoid()
            weight = counted * chance * (1 - chance)
            ascent = (counted * (credit - chance))[:, None] @ gradient - ability[:, None]
            step = _times_covariance(ascent, gradient, weight)[:, 0]
            ability = ability + step * _LONGEST_STEP / step.abs().amax(1, keepdim=True).clamp(min=_LONGEST_STEP)
        # The curvature at the mode alone overstates what is known, so it is averaged over the belief.
        averaged = UncertainAnswer(
            logit, (_times_covariance(gradient, gradient, weight) * gradient).sum(-1)
        ).information
        covariance = _times_covariance(None, gradient, counted * averaged)
        if not weights.requires_grad:
            # More steps would move a student who has no new answer, and whose test may be over.
            has_news = weights.sum(1, keepdim=True) > 0
            ability = ability.where(has_news, belief.mean)
            covariance = covariance.where(has_news[..., None], belief.covariance)
        return RefittedBelief(ability, covariance, items, credit, counted)

    def predict(self, belief: Posterior, items: Tensor) -> Tensor:
        return self._uncertain_answer(belief, items)[0].chance

    def mark_chances(self, belief: Posterior, items: Tensor) -> Tensor:
        chance = self.predict(belief, items)
        return torch.stack([1 - chance, chance], dim=2)

    def mark_curves(self, ability: Tensor, items: Tensor) -> MarkCurves:
        return MarkCurves.right_or_wrong(*self.linearize(ability, items))

    def category(self, items: Tensor, credit: Tensor) -> Tensor:
        return (credit >= 0.5).long()

    def anticipate(self, belief: Posterior, items: Tensor) -> tuple[Tensor, Tensor]:
        answer, gradient = self._uncertain_answer(belief, items)
        return answer.information, gradient

    def linearize(self, ability: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        items = items.expand(len(ability), -1)
        skills = self._weights["skills"][items]
        proficiency = self._centre + self._overall_sd * ability[:, :1] + self._skill_sd * ability
        # Items go through the network two thousand at a time on a CPU, which keeps the activations in its cache.
        used, size = proficiency.gather(1, skills.flatten(1)).view_as(skills), cells_per_batch(self.device) // HIDDEN[0]
        parts = zip(used.flatten(0, 1).split(size), items.flatten().split(size), strict=True)
        logits, by_places = zip(*(respond(self._weights, *part, with_gradient=True) for part in parts), strict=True)
        by_place = torch.cat(by_places).view_as(skills)
        gradient = by_place.new_zeros(*items.shape, ability.shape[1]).scatter_add_(2, skills, by_place * self._skill_sd)
        gradient[..., 0] = by_place.sum(-1) * self._overall_sd
        return torch.cat(logits).view_as(items), gradient

    def _uncertain_answer(self, belief: Posterior, items: Tensor) -> tuple[UncertainAnswer, Tensor]:
        logit, gradient = self.linearize(belief.mean, items)
        return UncertainAnswer(logit, quadratic_form(gradient, belief.covariance)), gradient


def _times_covariance(rows: Tensor | None, gradient: Tensor, weight: Tensor) -> Tensor:
    """``rows (I + G' W G)^-1``, or that inverse itself, solved over the answers or the skills, whichever are fewer."""
    weighted = gradient * weight[..., None]
    by_answers = gradient.shape[1] < gradient.shape[2]
    system = weighted @ gradient.mT if by_answers else gradient.mT @ weighted
    diagonals(system).add_(1)
    if not by_answers:
        return torch.linalg.inv_ex(system).inverse if rows is None else torch.linalg.solve_ex(system, rows.mT).result.mT
    if rows is not None:
        return rows - torch.linalg.solve_ex(system, rows @ gradient.mT, left=False).result @ weighted
    covariance = gradient.mT @ -(torch.linalg.inv_ex(system).inverse @ weighted)
    diagonals(covariance).add_(1)
    return covariance
