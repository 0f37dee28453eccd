"""How UATS is trained. This module loads no torch, so that a dataset's file can be checked quickly."""

from dataclasses import dataclass
from typing import Literal

from uats_pipeline.errors import UatsError


@dataclass(frozen=True)
class UatsSettings:
    """Attributes:
    start: `strong` corrects the expected loss reduction; `blank` learns selection from nothing.
    shortlist: How many of the strong start's best candidates the network scores.
    inner: `steps` takes gradient steps on ability, as in the paper; `model` uses the model's own update.
    inner_steps: K, for `steps`.
    inner_step_size: gamma, for `steps`, in units of the belief's covariance.
    patience: Stop after this many epochs with no gain on validation students.
    """

    start: Literal["strong", "blank"] = "strong"
    shortlist: int = 32
    inner: Literal["steps", "model"] = "steps"
    inner_steps: int = 5
    inner_step_size: float = 0.5
    learning_rate: float = 5e-4
    max_epochs: int = 15
    patience: int = 4

    def __post_init__(self) -> None:
        for name in ("shortlist", "inner_steps", "inner_step_size", "learning_rate", "patience"):
            if not getattr(self, name) > 0:
                raise UatsError(f"{name} must be above 0.")
        if self.max_epochs < 0:
            raise UatsError("max_epochs cannot be negative.")
