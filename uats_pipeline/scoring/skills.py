"""A score for each skill, which is to the skill's items what the overall ability is to the whole bank."""

import numpy as np
import torch
from torch import Tensor

from uats_pipeline.ingest.log import max_scores
from uats_pipeline.models.bank import Bank
from uats_pipeline.models.interface import Posterior, ResponseModel
from uats_pipeline.models.overall import mean_gradients
from uats_pipeline.models.skills import skill_matrix

# The share by which a skill's own estimate must lower the squared error of taking the overall one for it.
_LEAST_GAIN = 0.1


class SkillScores:
    """Attributes:
    names: The skills, sorted.
    q_matrix: Items x skills.
    """

    def __init__(self, bank: Bank, model: ResponseModel) -> None:
        self.q_matrix = skill_matrix(bank.parameters["skills"])
        self.names = np.array(sorted(bank.parameters["skills"].explode().dropna().unique()), dtype=object)
        of_items = mean_gradients(model, len(bank)).numpy() * max_scores(bank.items)[:, None]
        self._directions = torch.nn.functional.normalize(torch.from_numpy(self.q_matrix.T @ of_items).float(), dim=1)

    def __call__(self, belief: Posterior) -> tuple[Tensor, Tensor, Tensor]:
        """Each skill's ability, its standard error, and whether it adds to the overall one, all (S, skills).

        That follows from what was asked, and not from how far apart the two came out (Haberman, 2008).
        """
        own, apart = self._directions, self._directions[:, 1:]
        variance = torch.einsum("kd,sde,ke->sk", own, belief.covariance, own)
        learned = apart.square().sum(1) - torch.einsum("kd,sde,ke->sk", apart, belief.covariance[:, 1:, 1:], apart)
        return belief.mean @ own.T, variance.sqrt(), learned > _LEAST_GAIN * (variance + learned)
