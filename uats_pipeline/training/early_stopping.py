"""Train a selector epoch by epoch, and keep the epoch that validation students like best."""

from collections.abc import Callable
from copy import deepcopy
from typing import Protocol

import pandas as pd
from torch import nn

from uats_pipeline.administration.interfaces import Selector
from uats_pipeline.models.interface import ResponseModel
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.training.validation import Validation


class Learner(Protocol):
    """A selector with a way to improve it. `network` holds all that is learned."""

    model: ResponseModel
    max_epochs: int
    patience: int

    @property
    def selector(self) -> Selector: ...

    @property
    def network(self) -> nn.Module: ...

    def train_epoch(self, responses: ResponseMatrix, test_length: int, epoch: int) -> float: ...


def train(
    learner: Learner,
    training: ResponseMatrix,
    validation: Validation,
    on_epoch: Callable[[int, float], None] = lambda epoch, loss: None,
) -> pd.DataFrame:
    """Leave `learner` at its best epoch, which may be 0, and return one row per epoch."""
    rows = []
    best_loss, best_epoch, best_weights = float("inf"), 0, deepcopy(learner.network.state_dict())
    for epoch in range(learner.max_epochs + 1):
        training_loss = learner.train_epoch(training, validation.test_length, epoch) if epoch else float("nan")
        loss, auc = validation.judge(learner.model, learner.selector)
        rows.append((epoch, training_loss, loss, auc))
        on_epoch(epoch, loss)
        if loss < best_loss:
            best_loss, best_epoch, best_weights = loss, epoch, deepcopy(learner.network.state_dict())
        elif epoch - best_epoch >= learner.patience:
            break
    learner.network.load_state_dict(best_weights)
    history = pd.DataFrame(rows, columns=["epoch", "training_loss", "validation_loss", "validation_auc"])
    return history.assign(chosen=history["epoch"] == best_epoch)
