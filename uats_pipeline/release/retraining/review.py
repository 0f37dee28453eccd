"""Whether an item that is not yet live may be scored."""

import numpy as np
import pandas as pd

from uats_pipeline.models.bank import Bank
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.release.inventory import EXTREME, MISKEYED, TOO_FEW, UNFAIR, WEAK
from uats_pipeline.review.bank_review import is_miskeyed, is_weak, unfair_rows
from uats_pipeline.review.dif import differential_functioning
from uats_pipeline.scoring.full_record import full_record_abilities

_ENOUGH_RESPONSES = 200


def review_items(
    bank: Bank, live: list[str], students: ResponseMatrix, groups: pd.Series, enough: int | None
) -> pd.Series:
    """By `item_id`: why each of the bank's items cannot be live, or empty text.

    One that is `live` stays so unless it is miskeyed. A new one needs `enough` answers: by default 200, or as many as
    the median live item has if that is fewer.
    """
    table = bank.parameters.set_index("item_id")
    is_live = table.index.isin(live)
    is_ready = bank.evidence >= (enough or min(_ENOUGH_RESPONSES, pd.Series(bank.evidence[is_live]).median()))
    faults = {
        MISKEYED: is_miskeyed(table) & (is_live | is_ready),
        "": is_live,
        TOO_FEW: ~is_ready,
        WEAK: is_weak(bank, is_live),
        EXTREME: table["proportion_correct"].isin([0, 1]),
        UNFAIR: table.index.isin(_very_unfair(bank, students, groups) if (is_ready & ~is_live).any() else []),
    }
    return pd.Series(np.select(list(faults.values()), list(faults), ""), table.index)


def _very_unfair(bank: Bank, students: ResponseMatrix, groups: pd.Series) -> list[str]:
    students = students.on_items(bank.items)
    if groups.cat.categories.size < 2 or not len(students.item):
        return []
    dif = differential_functioning(students, full_record_abilities(bank.response_model(), students)[0], groups)
    return unfair_rows(dif[dif["category"] == "C"])["item_id"].tolist()
