"""What a test is for, and what a question costs. This module loads no torch."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

GoalName = Literal["score", "decision", "answers"]


@dataclass(frozen=True, eq=False)
class Aim:
    """Attributes:
    goal: To tell the overall score, to decide who passes, or to predict each of a student's other answers.
    pass_mark: In marks of the full form, or as a percentage such as ``"60%"``.
    seconds: By `item_id`: the expected time, if time is the cost and not the number of questions.
    is_complete: Whether the log's students sat the full form, so that their total is known.
    """

    goal: GoalName = "answers"
    pass_mark: float | str | None = None
    seconds: pd.Series | None = None
    is_complete: bool = False

    def costs(self, item_ids: pd.Series) -> np.ndarray | None:
        """Each item's time over the mean item's. One that was never timed is taken as typical."""
        if self.seconds is None or (seconds := self.seconds.reindex(item_ids)).isna().all():
            return None
        seconds = seconds.fillna(seconds.median())
        return (seconds / seconds.mean()).to_numpy(np.float32)
