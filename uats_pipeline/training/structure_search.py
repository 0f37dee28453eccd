"""Choose a response model's own options on validation students."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.models.bank import Bank
from uats_pipeline.selection.random import RandomSelector
from uats_pipeline.selection.uats import UatsSelector
from uats_pipeline.training.goals import goal_of
from uats_pipeline.training.validation import Validation


def search_structure(
    fit: Callable[..., Bank],
    choices: Mapping[str, Sequence[Any]],
    validation: Validation,
    seed: int,
    device: torch.device,
) -> Bank:
    """Start from each option's first value, and try the others one option at a time, keeping what helps.

    `fit` calibrates on training students with the options that it is given. A bank that did not converge
    loses to any that did. The result's `candidates` lists all that were tried.
    """
    tried: list[dict[str, Any]] = []

    def judged(structure: dict[str, Any]) -> tuple[tuple[bool, float], Bank]:
        bank = fit(**structure)
        if not bank.convergence.converged:
            tried.append(structure | {"validation_loss": None, "converged": False})
            return (True, 0.0), bank
        context = SelectorContext(bank, bank.response_model(device), seed, validation.aim)
        # Random picks are the same for every candidate, which steadies a comparison that adaptive picks blur.
        selectors = RandomSelector(context), UatsSelector(context)
        goal = goal_of(context)
        loss = float(np.mean([validation.judge(validation.test(context.model, each), goal).loss for each in selectors]))
        tried.append(structure | {"validation_loss": loss, "converged": True})
        return (False, loss), bank

    best = judged({option: values[0] for option, values in choices.items()})
    for option, values in choices.items():
        for value in values[1:]:
            best = min(best, judged(best[1].structure | {option: value}), key=lambda candidate: candidate[0])
    return replace(best[1], candidates=tried)
