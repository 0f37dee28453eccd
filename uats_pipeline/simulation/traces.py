"""What happened in each test, as a table."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from uats_pipeline.administration.sittings import Sittings
from uats_pipeline.ingest.log import is_partial, max_scores


@dataclass(frozen=True)
class Trace:
    """Finished tests. All but `stop_reason` are (S, T), with the belief as it stood after each question's stage."""

    items: np.ndarray
    credit: np.ndarray
    was_asked: np.ndarray
    stage: np.ndarray
    ability: np.ndarray
    standard_error: np.ndarray
    stop_reason: np.ndarray

    @classmethod
    def follow(cls, steps: Iterable[Sittings]) -> "Trace":
        """Run the test loop to its end. Nothing leaves the device until then."""
        abilities, errors, places = [], [], []
        for last in steps:
            abilities.append(last.belief.ability)
            errors.append(last.belief.standard_error)
            places.append(last.place)
        stage = np.repeat(np.arange(1, len(places), dtype=np.int16), np.diff(places))
        ability, error = (torch.stack(values, dim=1).cpu().numpy()[:, stage] for values in (abilities, errors))
        parts = last.asked_items, last.answers, last.was_asked, last.stop_reason
        items, credit, was_asked, reason = (part.cpu().numpy() for part in parts)
        return cls(items, credit, was_asked, np.broadcast_to(stage, items.shape), ability, error, reason)

    @classmethod
    def join(cls, traces: list["Trace"], order: np.ndarray | slice = slice(None)) -> "Trace":
        fields = zip(*(vars(trace).values() for trace in traces), strict=True)
        return cls(*(np.concatenate(parts)[order] for parts in fields))

    def table(self, students: pd.Index, items: pd.DataFrame) -> pd.DataFrame:
        """One row per question asked of the item table. The first column takes its name and values from `students`."""
        row, place = np.nonzero(self.was_asked)
        item, credit = self.items[row, place], self.credit[row, place]
        maximum = max_scores(items)[item]
        marks = {"score": (credit * maximum).round(5), "max_score": maximum} if is_partial(credit).any() else {}
        return pd.DataFrame(
            {
                students.name: students[row],
                "question": self.was_asked.cumsum(1)[row, place],
                "stage": self.stage[row, place],
                "item_id": items["item_id"].array.take(item),
                "correct": (credit == 1).view(np.int8),
                **marks,
                "ability": self.ability[row, place],
                "standard_error": self.standard_error[row, place],
            }
        )
