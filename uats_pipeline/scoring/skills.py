"""A score for each skill, on the scale of the overall ability.

With several dimensions, it is to the skill's items what the overall ability is to the whole bank. With one, it is the
overall ability plus a shrunk estimate of how much better the student did in the skill.
"""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from uats_pipeline.ingest.log import max_scores
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import Posterior, ResponseModel
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.overall import mean_gradients
from uats_pipeline.models.skills import skill_matrix
from uats_pipeline.scoring.full_record import full_records
from uats_pipeline.simulation.batches import Query

# The share by which a skill's own estimate must lower the squared error of taking the overall one for it.
_LEAST_GAIN = 0.1


class SkillScores:
    """`spread` is how far a skill strays from the overall ability in a one-dimensional bank."""

    def __init__(self, bank: Bank, model: ResponseModel, spread: float = 0.0) -> None:
        self._model, self._variance, self._q_matrix = model, spread**2, skill_matrix(bank.parameters["skills"])
        self.names = np.array(sorted(bank.parameters["skills"].explode().dropna().unique()), dtype=object)
        self._worth = max_scores(bank.items)

    def __call__(self, belief: Posterior, record: Query) -> tuple[Tensor, Tensor, Tensor]:
        """Each skill's ability, its standard error, and whether it adds to the overall one, all (S, skills).

        That follows from what was asked, and not from how far apart the two came out (Haberman, 2008).
        """
        if belief.mean.shape[1] == 1:
            ability, variance, learned = self._from_residuals(belief, record)
        else:
            own, apart = self._directions, self._directions[:, 1:]
            ability, variance = belief.mean @ own.T, torch.einsum("kd,sde,ke->sk", own, belief.covariance, own)
            learned = apart.square().sum(1) - torch.einsum("kd,sde,ke->sk", apart, belief.covariance[:, 1:, 1:], apart)
        return ability, variance.sqrt(), learned > _LEAST_GAIN * (variance + learned)

    def totals(self, record: Query, values: Tensor) -> Tensor:
        """Of a value for each answer, by student and skill."""
        cells, shape = record.present.nonzero(as_tuple=True), (len(values), self._q_matrix.shape[0])
        answers = sparse.csr_array((values[cells].float().numpy(), (cells[0], record.items[cells])), shape)
        return torch.from_numpy((answers @ self._q_matrix).toarray())

    def estimate_spread(self, responses: ResponseMatrix) -> float:
        """By the method of moments. It is 0 unless the residuals within skills are clearly larger than chance."""
        if self._model.prior(1).mean.shape[1] > 1 or len(self.names) < 2:
            return 0.0
        excess, expected = [], []
        for _, record, belief in full_records(self._model, responses):
            score, _, free = self._evidence(belief, record)
            excess.append(((score.square() - free) / (1 + free)).sum(1))
            expected.append((free.square() / (1 + free)).sum(1))
        found = torch.cat(excess)
        is_clear = len(found) > 1 and found.mean() > 3 * found.std() / len(found) ** 0.5
        return round(float(found.sum() / torch.cat(expected).sum()) ** 0.5, 3) if is_clear else 0.0

    @cached_property
    def _directions(self) -> Tensor:
        of_items = mean_gradients(self._model, len(self._worth)).numpy() * self._worth[:, None]
        return torch.nn.functional.normalize(torch.from_numpy(self._q_matrix.T @ of_items).float(), dim=1)

    def _from_residuals(self, belief: Posterior, record: Query) -> tuple[Tensor, Tensor, Tensor]:
        (score, information, free), prior = self._evidence(belief, record), self._variance
        left, kept = prior / (1 + prior * free), 1 / (1 + prior * information)
        variance = prior * kept + belief.covariance[:, 0] * kept.square()
        # So that a skill's ability has the same spread among students as the overall one.
        return (belief.mean + left * score) / (1 + prior) ** 0.5, variance / (1 + prior), (prior - left) / (1 + prior)

    def _evidence(self, belief: Posterior, record: Query) -> tuple[Tensor, Tensor, Tensor]:
        """By skill: the log-likelihood's slope, its information, and what the overall ability leaves of that."""
        curves = self._model.mark_curves(belief.mean, record.items)
        slope, category = curves.direction[..., 0], self._model.category(record.items, record.credit)
        score = self.totals(record, curves.scores.gather(0, category[None])[0] * slope)
        information = curves.information * slope.square() * record.present
        own = self.totals(record, information)
        return score, own, own - own.square() / (1 + information.sum(1, keepdim=True))
