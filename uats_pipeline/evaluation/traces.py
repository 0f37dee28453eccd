"""What happened in each test, as a table."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from uats_pipeline.administration.sittings import Sittings


@dataclass(frozen=True)
class Trace:
    """Finished tests. All but `stop_reason` are (S, T), with the belief as it stood after each answer."""

    items: np.ndarray
    correct: np.ndarray
    was_asked: np.ndarray
    ability: np.ndarray
    standard_error: np.ndarray
    stop_reason: np.ndarray

    @classmethod
    def follow(cls, steps: Iterable[Sittings]) -> "Trace":
        """Run the test loop to its end. Nothing leaves the device until then."""
        abilities, errors = [], []
        for last in steps:
            abilities.append(last.belief.ability)
            errors.append(last.belief.standard_error)
        beliefs = torch.stack(abilities, dim=1)[:, 1:], torch.stack(errors, dim=1)[:, 1:]
        parts = last.asked_items, last.answers.to(torch.int8), last.was_asked, *beliefs, last.stop_reason
        return cls(*(part.cpu().numpy() for part in parts))

    @classmethod
    def join(cls, traces: list["Trace"], order: np.ndarray | slice = slice(None)) -> "Trace":
        fields = zip(*(vars(trace).values() for trace in traces), strict=True)
        return cls(*(np.concatenate(parts)[order] for parts in fields))

    def table(self, students: pd.Index, item_ids: pd.Series) -> pd.DataFrame:
        """One row per question asked. The first column takes its name and values from `students`."""
        row, step = np.nonzero(self.was_asked)
        return pd.DataFrame(
            {
                students.name: students[row],
                "question": step + 1,
                "item_id": item_ids.array.take(self.items[row, step]),
                "correct": self.correct[row, step],
                "ability": self.ability[row, step],
                "standard_error": self.standard_error[row, step],
            }
        )
