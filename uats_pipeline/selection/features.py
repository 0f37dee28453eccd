"""What UATS's network sees of a student and a candidate item. None of it names an item."""

import numpy as np
import torch
from torch import Tensor

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.sittings import Sittings, Testlet
from uats_pipeline.models.algebra.small_matrices import lookup, quadratic_form
from uats_pipeline.models.interface import Posterior
from uats_pipeline.models.skills import rarest_skills, skill_matrix

FEATURE_COUNT = 14
TESTLET_FEATURE_COUNT = 3
_SKILLS_PER_ITEM = 3
# Items whose logits and gradients differ by this share of the gradient are half alike.
_NEAR = 0.2


class CandidateFeatures:
    def __init__(self, context: SelectorContext) -> None:
        self._model = context.model
        table = context.bank.parameters
        counts = context.bank.evidence
        skills, skill_shares = rarest_skills(skill_matrix(table["skills"]), counts, _SKILLS_PER_ITEM)
        described: list[np.ndarray] = [
            np.log1p(counts),
            table["discrimination_se"].fillna(0).to_numpy(),
            context.bank.mean_shares.to_numpy(),
            np.sqrt(skill_shares[skills[:, 0]]),
        ]
        standardized = np.stack([_standardize(column) for column in described])
        self._item_features = torch.as_tensor(standardized, dtype=torch.float32, device=self._model.device)
        self._skills = [
            torch.as_tensor(column.copy(), device=self._model.device)[None]
            for rank, column in enumerate(skills.T)
            if rank == 0 or column.any()
        ]
        self._skill_count = len(skill_shares)

    def __call__(self, sittings: Sittings, items: Tensor) -> tuple[Tensor, Tensor | None]:
        """For the candidates `items` (S, K): their own features, and those of their place in any testlet."""
        belief = sittings.belief
        logit, gradient = self._model.linearize(belief.mean, items)
        of_testlet = sittings.testlet and self._likeness(belief, sittings.testlet, items, logit, gradient)
        logit = logit.clamp(-8, 8) / 2
        of_student = [belief.ability, 2 * belief.standard_error - 1, sittings.questions.log1p() - 2]
        columns = [
            logit,
            logit.abs(),
            (gradient.squeeze(2).abs() if gradient.shape[2] == 1 else _squared_length(gradient).sqrt()) - 1,
            quadratic_form(gradient, belief.covariance).sqrt() - 0.5,
            *self._skill_history(sittings, items),
            *(column[:, None].expand_as(logit) for column in of_student),
        ]
        # Each feature is written in one piece, and the network's first product does the transposing.
        of_item = self._item_features.index_select(1, items.flatten()).view(-1, *items.shape)
        return torch.stack([*columns, *of_item]).permute(1, 2, 0), of_testlet

    def _likeness(self, belief: Posterior, testlet: Testlet, items: Tensor, logit: Tensor, gradient: Tensor) -> Tensor:
        """How like the testlet's likest earlier pick each candidate is: in its curve, its direction and its skill."""
        picked_logit, picked_gradient = self._model.linearize(belief.mean, testlet.items)
        product = gradient @ picked_gradient.mT
        size, picked_size = _squared_length(gradient)[..., None], _squared_length(picked_gradient)[:, None]
        distance = (logit[..., None] - picked_logit[:, None]).square() + size + picked_size - 2 * product
        skill, picked_skill = lookup(self._skills[0], items)[..., None], lookup(self._skills[0], testlet.items)[:, None]
        likeness = [
            1 / (1 + distance / (_NEAR**2 * size + 1e-9)),
            product * (size * picked_size + 1e-12).rsqrt(),
            (skill == picked_skill).to(product),
        ]
        return torch.stack([each.amax(2) for each in likeness], dim=-1)

    def _skill_history(self, sittings: Sittings, items: Tensor) -> list[Tensor]:
        """How often each candidate's skills were asked, and how surprising those answers still are."""
        asked_logit, _ = self._model.linearize(sittings.belief.mean, sittings.asked_items)
        was_asked = sittings.was_asked.to(asked_logit.dtype)
        residuals = (sittings.answers - asked_logit.sigmoid_()).mul_(was_asked)
        asked_skills, candidate_skills = self._skills_of(sittings.asked_items), self._skills_of(items)

        def total_by_skill(per_answer: Tensor) -> Tensor:
            totals = per_answer.new_zeros(len(items), self._skill_count)
            for skills in asked_skills:
                totals.scatter_add_(1, skills, per_answer)
            totals[:, 0] = 0
            return totals

        counts = total_by_skill(was_asked).log1p_()
        times_asked = [counts.gather(1, skills) for skills in candidate_skills]
        surprise = total_by_skill(residuals).gather(1, candidate_skills[0])
        return [times_asked[0], sum(times_asked[1:], times_asked[0]) / _SKILLS_PER_ITEM, surprise.abs_()]

    def _skills_of(self, items: Tensor) -> list[Tensor]:
        """The rarest first. A bank whose items have fewer skills has fewer tensors here."""
        return [lookup(skills, items) for skills in self._skills]


def _squared_length(vectors: Tensor) -> Tensor:
    return vectors.square() @ vectors.new_ones(vectors.shape[-1])


def _standardize(values: np.ndarray) -> np.ndarray:
    # The floor keeps rounding noise in a constant column from being blown up into a feature.
    return np.nan_to_num((values - np.nanmean(values)) / max(np.nanstd(values), 0.01)).clip(-4, 4)
