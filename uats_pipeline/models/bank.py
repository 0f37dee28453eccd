"""A calibrated item bank."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.devices import resolve_device
from uats_pipeline.models.interface import Convergence, ResponseModel
from uats_pipeline.models.registry import MODELS


@dataclass(frozen=True)
class Bank:
    """Items with their parameters. It holds nothing about any one student.

    Attributes:
        model: The response model's registered name.
        structure: The options of its own that it was fitted with.
        parameters: One row per item: `item_id`, the model's parameters and their standard errors,
            `responses`, `proportion_correct`, `flag` and `skills`.
        items: The same rows of the log's item table, with any enemies and attributes.
        weights: The tensors behind `response_model`.
        item_prior: The estimated distribution of item parameters; empty under ``prior=None``.
        candidates: The structures that validation students chose among, if they did, with their losses.
    """

    model: str
    structure: dict[str, Any]
    parameters: pd.DataFrame
    items: pd.DataFrame
    weights: dict[str, Tensor]
    item_prior: dict[str, float]
    convergence: Convergence
    candidates: list[dict[str, Any]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.parameters)

    def response_model(self, device: str | torch.device = "cpu", dtype: torch.dtype = torch.float32) -> ResponseModel:
        target = resolve_device(device)
        return MODELS[self.model].build({name: value.to(target, dtype) for name, value in self.weights.items()})
