"""Train a selector epoch by epoch, and keep the epoch that validation students like best."""

from collections.abc import Callable
from copy import deepcopy
from typing import Protocol

import pandas as pd
from torch import nn

from uats_pipeline.administration.interfaces import Selector
from uats_pipeline.evaluation.metrics import log_losses, placements
from uats_pipeline.evaluation.replay import Replay, chances_by_length
from uats_pipeline.models.matrix import ResponseMatrix


class Learner(Protocol):
    """A selector with a way to improve it. `network` holds all that is learned."""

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
    validation: Replay,
    on_epoch: Callable[[int, float], None] = lambda epoch, loss: None,
) -> pd.DataFrame:
    """Leave `learner` at its best epoch, which may be 0, and return one row per epoch.

    The validation loss is the pooled log loss of the query responses, averaged over every test length.
    """
    rows = []
    best_loss, best_epoch, best_weights = float("inf"), 0, deepcopy(learner.network.state_dict())
    for epoch in range(learner.max_epochs + 1):
        training_loss = learner.train_epoch(training, validation.test_length, epoch) if epoch else float("nan")
        predictions = validation.run(learner.selector).predictions
        chances, correct = chances_by_length(predictions)[1:], predictions["correct"].to_numpy(bool)
        loss = float(log_losses(chances, correct).mean())
        rows.append((epoch, training_loss, loss, placements(chances[-1], correct).mean()))
        on_epoch(epoch, loss)
        if loss < best_loss:
            best_loss, best_epoch, best_weights = loss, epoch, deepcopy(learner.network.state_dict())
        elif epoch - best_epoch >= learner.patience:
            break
    learner.network.load_state_dict(best_weights)
    history = pd.DataFrame(rows, columns=["epoch", "training_loss", "validation_loss", "validation_auc"])
    return history.assign(chosen=history["epoch"] == best_epoch)
