"""Mastery of each skill, for every student in a file of answers."""

from typing import TYPE_CHECKING

import pandas as pd

from uats_pipeline.errors import UatsError
from uats_pipeline.ingest.log import ResponseLog
from uats_pipeline.stopping.sequences import NO_SKILL, sequences_of
from uats_pipeline.stopping.settings import MasterySettings

if TYPE_CHECKING:
    from uats_pipeline.release.release import Release


def mastery_by_skill(release: "Release", log: ResponseLog) -> pd.DataFrame:
    """As `Release.mastery`."""
    responses = log.responses[log.responses["item_id"].isin(release.item_ids)]
    if responses.empty:
        raise UatsError("No item of these answers is in the release. Use the same item ids.")
    settings = MasterySettings(max_questions=release.plan["mastery"]["max_questions"])
    sequences, tables = sequences_of(responses, release.bank.items, settings, release.plan["seed"]), []
    for skill, rows in pd.Series(sequences.skill).groupby(sequences.skill).indices.items():
        found = release.assess(
            sequences.correct[rows], sequences.seconds[rows], skill=None if skill == NO_SKILL else skill
        )
        tables.append(pd.DataFrame({"student_id": sequences.student_id[rows], "skill": skill}).join(found))
    return pd.concat(tables).sort_values(["student_id", "skill"], ignore_index=True)
