"""Train a selector epoch by epoch, and keep the epoch that validation students like best."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.training.learner import Learner
from uats_pipeline.training.validation import Validation, Verdict, paired_difference

_COLUMNS = ["epoch", "training_loss", "validation_loss", "validation_auc", "is_better"]


class Training:
    """With no validation students, it runs the settings' `max_epochs` and keeps the last."""

    def __init__(
        self, learner: Learner, responses: ResponseMatrix, test_length: int, validation: Validation | None
    ) -> None:
        self._learner, self._responses, self._test_length = learner, responses, test_length
        self._validation = validation
        self._rows: list[list[float]] = []
        self._untrained: pd.DataFrame | None = None
        self._best_weights = deepcopy(learner.network.state_dict())

    def run(self, on_epoch: Callable[[int, float], None] = lambda epoch, loss: None) -> pd.DataFrame:
        """Leave the learner at its best epoch, which may be 0, and return one row per epoch."""
        learner = self._learner
        while (epoch := len(self._rows)) <= self._last_epoch:
            training_loss = learner.train_epoch(self._responses, self._test_length, epoch) if epoch else float("nan")
            verdict = Verdict(float("nan"), float("nan"))
            if self._validation:
                test = self._validation.test(
                    learner.model, learner.selector, learner.nodes, learner.stopping(self._test_length)
                )
                verdict = self._validation.judge(test, learner.goal, learner.question_cost)
            self._rows.append([epoch, training_loss, verdict.loss, verdict.auc, self._is_better(verdict)])
            if self._best_epoch == epoch:
                self._best_weights = deepcopy(learner.network.state_dict())
            on_epoch(epoch, verdict.loss)
        learner.network.load_state_dict(self._best_weights)
        history = pd.DataFrame(self._rows, columns=_COLUMNS).astype({"epoch": int, "is_better": bool})
        return history.assign(chosen=history["epoch"] == self._best_epoch)

    def checkpoint(self) -> dict[str, Tensor]:
        """All that `resume` needs to go on exactly as an unbroken run would."""
        learner = self._learner
        parts = {"network": learner.network.state_dict(), "best": self._best_weights, "memory": learner.memory()}
        parts |= {f"moments_{index}": state for index, state in learner.optimizer.state_dict()["state"].items()}
        parts["history"] = {"rows": torch.tensor(self._rows, dtype=torch.float64)}
        if self._untrained is not None:
            parts["untrained"] = {
                name: torch.tensor(self._untrained[name].to_numpy()) for name in ("loss", "responses")
            }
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
        if "untrained" in parts:
            self._untrained = pd.DataFrame({name: value.cpu().numpy() for name, value in parts["untrained"].items()})

    def _is_better(self, verdict: Verdict) -> bool:
        """Than the untrained selector, by the goal's margin. The best of many epochs is often ahead by luck alone."""
        if not self._rows:
            self._untrained = verdict.by_student
            return False
        if verdict.by_student is None or self._untrained is None:
            return verdict.loss < self._rows[0][2]
        difference, error, _ = paired_difference(verdict.by_student, self._untrained)
        return difference < -(self._learner.goal.margin and self._learner.goal.margin * error)

    @property
    def _last_epoch(self) -> int:
        """A training that has never beaten its start is going nowhere, and gets half the patience."""
        settings, lowest = self._learner.settings, self._lowest_epoch
        return min(settings.max_epochs, lowest + settings.patience if lowest else -(-settings.patience // 2))

    @property
    def _best_epoch(self) -> int:
        return self._lowest([epoch for epoch, row in enumerate(self._rows) if row[-1]])

    @property
    def _lowest_epoch(self) -> int:
        return self._lowest(range(len(self._rows)))

    def _lowest(self, epochs: Iterable[int]) -> int:
        if self._validation is None:
            return max(len(self._rows) - 1, 0)
        return min(epochs, key=lambda epoch: self._rows[epoch][2], default=0)
