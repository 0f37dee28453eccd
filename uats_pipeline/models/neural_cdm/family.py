"""Training NeuralCDM: the network, the items and the training students' proficiencies together, by Adam.

Students and items are normal distributions, sampled at each step (variational inference). Point estimates let
the network steepen until it memorises each student's answers. A student's overall proficiency is held at the 2PL's
posterior: fitted with the network, it would shrink toward the mean wherever items were matched to students.
"""

import math
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from uats_pipeline.errors import UatsError
from uats_pipeline.models.interface import Convergence, Fit, FitOptions
from uats_pipeline.models.logistic.em import Estimates, rough_estimates
from uats_pipeline.models.logistic.parameters import edited_items
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.models.neural_cdm.model import NeuralCdmModel
from uats_pipeline.models.neural_cdm.network import HIDDEN, LAYERS, respond
from uats_pipeline.models.skills import rarest_skills, skill_matrix

MAX_SKILLS = 512
_SKILLS_PER_ITEM = 8
_BATCH_RESPONSES = (256, 65_536)
_BATCHES_PER_EPOCH = 48
_EPOCHS = 14
# On the change in mean log loss from one epoch to the next.
_TOLERANCE = 1e-2
_LEARNING_RATES = {"network": 0.003, "others": 0.04}
_OVERALL_SD = 0.8
# The standard deviation of each kind of parameter's normal prior, as it starts. Training estimates it.
_SPREADS = {"specific": 0.4, "item_difficulty": 0.8, "place_difficulty": 0.3, "item_discrimination": 0.3}


class NeuralCdmFamily:
    structure: ClassVar[dict[str, Any]] = {}
    item_weights = ("skills", "difficulty", "discrimination")

    def fit(self, responses: ResponseMatrix, options: FitOptions) -> Fit:
        training = _Training(responses, _item_skills(responses), rough_estimates(responses, options), options.device)
        record = Convergence(options.tolerance or _TOLERANCE)
        loss = math.log(2)
        while not record.is_over(options.max_iterations, at_least=_EPOCHS):
            loss, before = training.epoch(), loss
            record.add(-loss * len(responses.item), abs(loss - before))
        weights = training.frozen()
        return Fit(weights, _nearest_2pl(self.build(weights), responses.shape[1]), {}, record)

    def build(self, weights: dict[str, Tensor]) -> NeuralCdmModel:
        return NeuralCdmModel(weights)

    def edited(self, weights: dict[str, Tensor], before: pd.DataFrame, after: pd.DataFrame) -> dict[str, Tensor]:
        if edited_items(before, after).any():
            raise UatsError(
                "A neuralcdm bank's parameters only describe its network. To edit items, use another model."
            )
        return weights

    def rescaled(self, weights: dict[str, Tensor], scale: float, shift: Tensor) -> dict[str, Tensor]:
        overall_sd, skill_sd = weights["spread"]
        centre = weights["centre"] + overall_sd * shift[0]
        return weights | {"centre": centre, "spread": torch.stack([scale * overall_sd, skill_sd])}


def _item_skills(responses: ResponseMatrix) -> np.ndarray:
    """Skill codes from 1, padded with 0, (items, places). Items with no skill share one of their own."""
    q_matrix = skill_matrix(responses.item_table["skills"])
    if not q_matrix.shape[1]:
        raise UatsError(
            "neuralcdm needs skills, and no item has any. Give an item table or a skill column, or use mirt."
        )
    if q_matrix.shape[1] > MAX_SKILLS:
        raise UatsError(
            f"neuralcdm takes at most {MAX_SKILLS} skills, not {q_matrix.shape[1]:,}. Merge some, or use mirt."
        )
    places = min(int(q_matrix.sum(1).max()), _SKILLS_PER_ITEM)
    skills, _ = rarest_skills(q_matrix, responses.item_outcomes.sum(1), places)
    skills[skills[:, 0] == 0, 0] = q_matrix.shape[1] + 1
    return skills


class _Training:
    def __init__(self, responses: ResponseMatrix, skills: np.ndarray, start: Estimates, device: torch.device) -> None:
        (students, items), codes = responses.shape, int(skills.max()) + 1
        self._skills = torch.from_numpy(skills).to(device)
        self._student, self._item = (
            torch.from_numpy(column).to(device, torch.int64) for column in (responses.student, responses.item)
        )
        self._credit = torch.from_numpy(responses.credit).to(device, torch.float32)
        self._generator = torch.Generator().manual_seed(0)

        def positive(mean: float, *shape: int) -> Tensor:
            return 2 * mean * torch.rand(shape, generator=self._generator)

        network = {
            "first": positive(0.5 / (skills > 0).sum(1).mean(), codes, HIDDEN[0]),
            "first_bias": positive(1.0, HIDDEN[0]) - 1,
            "second": positive(4 / HIDDEN[0], *HIDDEN),
            "second_bias": positive(1.0, HIDDEN[1]) - 1,
            "output": positive(12 / HIDDEN[1], HIDDEN[1]),
            "output_bias": torch.zeros(1),
        }
        shapes = {
            "specific": (students, codes),
            "centre": (codes,),
            "item_difficulty": (items, 1),
            "place_difficulty": skills.shape,
            "item_discrimination": (items,),
        }
        self._network = {name: value.to(device, torch.float32).requires_grad_() for name, value in network.items()}
        self._others = {name: torch.zeros(shape, device=device, requires_grad=True) for name, shape in shapes.items()}
        self._log_widths = {name: torch.full_like(self._others[name], -1.0, requires_grad=True) for name in _SPREADS}
        self._log_spreads = {
            name: torch.tensor(math.log(spread), device=device, requires_grad=True) for name, spread in _SPREADS.items()
        }
        self._start_from(start)
        groups: list[dict[str, Any]] = [
            {"params": list(self._network.values()), "lr": _LEARNING_RATES["network"]},
            {"params": [*self._others.values(), *self._log_widths.values(), *self._log_spreads.values()]},
        ]
        self._optimizer = torch.optim.Adam(groups, lr=_LEARNING_RATES["others"], fused=True)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimizer, lambda epoch: max(1 - epoch / _EPOCHS, 0.02)
        )

    def epoch(self) -> float:
        """One pass over the responses. Returns their mean log loss."""
        count = len(self._item)
        order = torch.randperm(count, generator=self._generator).to(self._item.device)
        total = torch.zeros((), device=order.device)
        for batch in order.tensor_split(-(-count // int(np.clip(count / _BATCHES_PER_EPOCH, *_BATCH_RESPONSES)))):
            student, item = self._student[batch], self._item[batch]
            skills = self._skills[item]
            drawn, divergence = self._draw()
            places = student[:, None] * len(drawn["centre"]) + skills
            specific = drawn["specific"].flatten().index_select(0, places.flatten()).view_as(skills)
            overall = self._overall[student] + self._overall_sd[student] * self._noise(self._overall[student])
            logit, _ = respond(self._weights(drawn), drawn["centre"][skills] + overall + specific, item)
            loss = binary_cross_entropy_with_logits(logit, self._credit[batch])
            self._optimizer.zero_grad()
            (loss + divergence / count).backward()
            self._optimizer.step()
            for layer in LAYERS:
                self._network[layer].data.clamp_(min=0)
            total += loss.detach() * len(batch)
        self._schedule.step()
        return float(total) / count

    def frozen(self) -> dict[str, Tensor]:
        """What a new student is scored with. No training student is in it."""
        spread = torch.tensor([_OVERALL_SD, self._log_spreads["specific"].exp().item()])
        means = self._others | {name: self._others[name] * each.exp() for name, each in self._log_spreads.items()}
        weights = self._weights(means) | {"centre": means["centre"], "spread": spread}
        return {name: value.detach().float().cpu().clone() for name, value in weights.items()}

    def _start_from(self, start: Estimates) -> None:
        """The 2PL gives the overall proficiencies, and where the design and the answers place each item."""
        mean, mean_square = (start.posterior @ (_OVERALL_SD * start.grid[:, None]) ** power for power in (1, 2))
        self._overall, self._overall_sd = mean, (mean_square - mean.square()).clamp(min=0).sqrt()
        slope, by_level = start.prior.effects[0, 0].clamp(min=0.3), start.prior.effects[1, 1]
        self._placed = (_OVERALL_SD * (1 - by_level / slope) * start.prior.targeting.level[:, None]).to(mean)
        difficulty = -_OVERALL_SD * start.parameters[:, 1:].to(mean) / slope.to(mean)
        self._others["item_difficulty"].data = (difficulty - self._placed) / _SPREADS["item_difficulty"]

    def _draw(self) -> tuple[dict[str, Tensor], Tensor]:
        """A sample of the students and items, and their KL divergence from the prior, less a constant.

        Each is held in units of its prior's spread, so that a spread which the data does not need can fall quickly.
        """
        drawn, divergences = dict(self._others), []
        for name, log_width in self._log_widths.items():
            mean, width = self._others[name], log_width.exp()
            drawn[name] = self._log_spreads[name].exp() * (mean + width * self._noise(mean))
            divergences.append(((mean.square() + width.square()) / 2 - log_width).sum())
        return drawn, torch.stack(divergences).sum()

    def _noise(self, like: Tensor) -> Tensor:
        return torch.randn(like.shape, generator=self._generator).to(like)

    def _weights(self, others: dict[str, Tensor]) -> dict[str, Tensor]:
        return self._network | {
            "skills": self._skills,
            "difficulty": self._placed + others["item_difficulty"] + others["place_difficulty"],
            "discrimination": others["item_discrimination"],
        }


def _nearest_2pl(model: NeuralCdmModel, items: int) -> pd.DataFrame:
    """The line through each item's logits at overall abilities of -1 and 1. The network gives no standard errors."""
    abilities = model.prior(2).mean
    abilities[:, 0] = torch.tensor([-1.0, 1.0])
    low, high = model.linearize(abilities, torch.arange(items)[None])[0].double()
    slope = ((high - low) / 2).clamp(min=1e-6)
    columns = {"discrimination": slope.numpy(), "difficulty": (-(high + low) / 2 / slope).numpy()}
    return pd.DataFrame(columns).assign(discrimination_se=np.nan, difficulty_se=np.nan)


NEURAL_CDM = NeuralCdmFamily()
