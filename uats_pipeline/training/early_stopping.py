"""Train a selector epoch by epoch, and keep the epoch that validation students like best."""

from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.training.learner import Learner
from uats_pipeline.training.validation import Validation, Verdict

_COLUMNS = ["epoch", "training_loss", "validation_loss", "validation_auc"]


class Training:
    """With no validation students, it runs the settings' `max_epochs` and keeps the last."""

    def __init__(
        self, learner: Learner, responses: ResponseMatrix, test_length: int, validation: Validation | None
    ) -> None:
        self._learner, self._responses, self._test_length = learner, responses, test_length
        self._validation = validation
        self._rows: list[list[float]] = []
        self._best_weights = deepcopy(learner.network.state_dict())

    def run(self, on_epoch: Callable[[int, float], None] = lambda epoch, loss: None) -> pd.DataFrame:
        """Leave the learner at its best epoch, which may be 0, and return one row per epoch."""
        learner, settings = self._learner, self._learner.settings
        while (epoch := len(self._rows)) <= min(settings.max_epochs, self._best_epoch + settings.patience):
            training_loss = learner.train_epoch(self._responses, self._test_length, epoch) if epoch else float("nan")
            verdict = Verdict(float("nan"), float("nan"))
            if self._validation:
                test = self._validation.test(learner.model, learner.selector, learner.nodes)
                verdict = self._validation.judge(test, learner.question_cost)
            self._rows.append([epoch, training_loss, verdict.loss, verdict.auc])
            if self._best_epoch == epoch:
                self._best_weights = deepcopy(learner.network.state_dict())
            on_epoch(epoch, verdict.loss)
        learner.network.load_state_dict(self._best_weights)
        history = pd.DataFrame(self._rows, columns=_COLUMNS).astype({"epoch": int})
        return history.assign(chosen=history["epoch"] == self._best_epoch)

    def checkpoint(self) -> dict[str, Tensor]:
        """All that `resume` needs to go on exactly as an unbroken run would."""
        learner = self._learner
        parts = {"network": learner.network.state_dict(), "best": self._best_weights, "memory": learner.memory()}
        parts |= {f"moments_{index}": state for index, state in learner.optimizer.state_dict()["state"].items()}
        parts["history"] = {"rows": torch.tensor(self._rows, dtype=torch.float64)}
        return {f"{part}/{name}": value for part, values in parts.items() for name, value in values.items()}

    def resume(self, checkpoint: dict[str, Tensor]) -> None:
        learner = self._learner
        parts: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in checkpoint.items():
            part, name = key.split("/")
            parts[part][name] = value.to(learner.model.device)
        learner.network.load_state_dict(parts["network"])
        learner.remember(parts["memory"])
        moments = {int(part.split("_")[1]): state for part, state in parts.items() if part.startswith("moments_")}
        learner.optimizer.load_state_dict(learner.optimizer.state_dict() | {"state": moments})
        self._best_weights, self._rows = parts["best"], parts["history"]["rows"].tolist()

    @property
    def _best_epoch(self) -> int:
        if self._validation is None:
            return max(len(self._rows) - 1, 0)
        return min(range(len(self._rows)), key=lambda epoch: self._rows[epoch][2], default=0)
