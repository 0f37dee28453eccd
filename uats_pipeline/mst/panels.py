"""Assembled panels, as tables."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from uats_pipeline.mst.design import Design


@dataclass(frozen=True)
class Panels:
    """Panels, stages and modules are numbered from 1, and a stage's modules run from easy to hard.

    Attributes:
        modules: One row per item in a module: `panel`, `stage`, `module`, `item_id`, the module's `target`
            ability, and the item's `information` there.
        cuts: One row per `panel`, `route` so far (such as ``1-2``) and `module` of the next `stage`. A student
            goes to the last one whose `ability_from`, or whose `score_from` marks in all, they reach.
        solver: Its `status`, its `gap`, and the `least_information` of any module. For forms with a target curve,
            the `largest_miss` is the furthest that any is from it, as a share of the target.
        scores: For fixed forms, which are numbered as panels: one row per `form` and `raw_score`, with the mean
            `ability` of students who get it and its `standard_error`. A release's has the `scaled_score` too.
    """

    modules: pd.DataFrame
    cuts: pd.DataFrame
    routing: str
    solver: dict[str, Any]
    scores: pd.DataFrame | None = None

    @property
    def design(self) -> Design:
        sizes = self.modules.groupby(["panel", "stage", "module"]).size()
        return Design(tuple(self.modules.groupby("stage")["module"].max().tolist()), int(sizes.iloc[0]))
