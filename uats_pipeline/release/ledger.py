"""Which answers earlier releases were fitted to, so that none counts twice when a log holds several years.

A release's ledger has hashes of the answers that it was the first to use. A student's earlier answers are recognised
only if all of them are in the log unchanged, because ids such as row numbers are given to new students every year.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from uats_pipeline.hashing import mix, text_keys
from uats_pipeline.models.matrix import ResponseMatrix


def ledger_of(responses: ResponseMatrix, chosen: np.ndarray) -> pd.DataFrame:
    """One row per chosen response: a number for its `student`, and the hash of its `answer`."""
    return pd.DataFrame({"student": responses.student[chosen].astype(np.int32), "answer": _keys(responses)[chosen]})


def used_answers(responses: ResponseMatrix, ledgers: Iterable[pd.DataFrame]) -> np.ndarray:
    """A flag for each response."""
    keys, is_used = pd.Index(_keys(responses)), np.zeros(len(responses.item), dtype=bool)
    for ledger in ledgers:
        place, student = keys.get_indexer(ledger["answer"]), ledger["student"].to_numpy()
        is_whole = np.bincount(student, place < 0) == 0
        is_used[place[is_whole[student]]] = True
    return is_used


def _keys(responses: ResponseMatrix) -> np.ndarray:
    item_keys = text_keys(responses.item_table["item_id"].tolist())
    return mix(responses.student_keys[responses.student], item_keys[responses.item]).numpy() ^ responses.correct
