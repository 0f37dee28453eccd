"""How selectors are trained. This module loads no torch, so that a dataset's file can be checked quickly."""

from dataclasses import dataclass
from typing import Any, Literal

from uats_pipeline.errors import UatsError

_MAY_BE_ZERO = ("max_epochs", "question_cost")


@dataclass(frozen=True)
class TrainingSettings:
    """Attributes:
    patience: Stop after this many epochs with no gain on validation students, or half as many if none has gained.
    epoch_students: In a larger log, each epoch is a fresh sample of this many training students.
    """

    learning_rate: float
    max_epochs: int
    patience: int
    epoch_students: int = 4096

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, str) and not (value >= 0 if name in _MAY_BE_ZERO else value > 0):
                raise UatsError(f"{name} {'cannot be negative' if name in _MAY_BE_ZERO else 'must be above 0'}.")


@dataclass(frozen=True)
class BilevelSettings(TrainingSettings):
    """Attributes:
    inner: `steps` takes gradient steps on ability, as in the paper; `model` uses the model's own update.
    inner_steps: K, for `steps`.
    inner_step_size: gamma, for `steps`, in units of the belief's covariance.
    """

    inner: Literal["steps", "model"] = "steps"
    inner_steps: int = 5
    inner_step_size: float = 0.5


@dataclass(frozen=True)
class UatsSettings(BilevelSettings):
    """Attributes:
    start: `strong` corrects the expected loss reduction; `blank` learns selection from nothing.
    shortlist: How many of the strong start's best candidates the network scores.
    question_cost: The fall in log loss per predicted answer that makes one more question worth asking.
    """

    learning_rate: float = 5e-4
    max_epochs: int = 15
    patience: int = 3
    start: Literal["strong", "blank"] = "strong"
    shortlist: int = 32
    question_cost: float = 0.0


@dataclass(frozen=True)
class TestletSettings(UatsSettings):
    learning_rate: float = 2e-3
    max_epochs: int = 6
    patience: int = 2
    epoch_students: int = 1024


@dataclass(frozen=True)
class BobcatSettings(BilevelSettings):
    learning_rate: float = 2e-3
    max_epochs: int = 40
    patience: int = 10
    inner_step_size: float = 0.1


@dataclass(frozen=True)
class NcatSettings(TrainingSettings):
    learning_rate: float = 4e-3
    max_epochs: int = 40
    patience: int = 10
    discount: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.discount > 1:
            raise UatsError("discount cannot be above 1.")


def selector_options(settings: TrainingSettings) -> dict[str, Any]:
    """Those that shape the selector itself, and so are needed to use it as well as to train it."""
    options = {name: value for name, value in vars(settings).items() if name in ("start", "shortlist")}
    if isinstance(settings, TestletSettings):
        return options | {"question_cost": settings.question_cost}
    if isinstance(settings, UatsSettings) and settings.question_cost:
        return options | {"question_cost": settings.question_cost, "stops": True}
    return options
