"""How far each answer lies from what a one-dimensional model expects at the student's estimated ability."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from uats_pipeline.models.interface import ResponseModel
from uats_pipeline.models.matrix import ResponseMatrix

_BLOCK = 2**16


@dataclass(frozen=True)
class Residuals:
    """For each response: its `residual` credit with that one's `variance`, and its log chance's `slope` in ability."""

    responses: ResponseMatrix
    residual: np.ndarray
    variance: np.ndarray
    slope: np.ndarray
    information: np.ndarray

    @classmethod
    def of(cls, model: ResponseModel, responses: ResponseMatrix, abilities: np.ndarray) -> "Residuals":
        columns = abilities.astype(np.float32)[responses.student], responses.item, responses.credit
        parts = []
        for ability, item, credit in zip(
            *(torch.from_numpy(each)[:, None].split(_BLOCK) for each in columns), strict=True
        ):
            curves, category = model.mark_curves(ability, item.long()), model.category(item.long(), credit)[None]
            share, score = (
                each.expand_as(curves.chances).gather(0, category)[0] for each in (curves.shares, curves.scores)
            )
            direction = curves.direction[..., 0]
            found = share - curves.expected, curves.variance, score * direction, curves.information * direction.square()
            parts.append(torch.cat(found, dim=1))
        residual, variance, slope, information = torch.cat(parts).numpy().T
        return cls(responses, residual, variance.clip(min=1e-9), slope, information)

    def mean_squares(self) -> pd.DataFrame:
        """Each item's `infit`, which weighs answers by their variance, and its `outfit`, which weighs them alike."""
        squares, variance, standardized, counts = (
            np.bincount(self.responses.item, each, self.responses.shape[1])
            for each in (self.residual**2, self.variance, self.residual**2 / self.variance, None)
        )
        with np.errstate(invalid="ignore"):
            return pd.DataFrame({"infit": squares / variance, "outfit": standardized / counts})

    def ability_without(self, abilities: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """For each response: the student's ability from their other answers, by one Newton step."""
        student = self.responses.student
        precision = (errors.clip(min=0.01) ** -2.0)[student] - self.information
        return abilities[student] - self.slope / precision.clip(min=1)
