"""Which answers earlier releases were fitted to, so that none counts twice when a log holds several years.

A release's ledger has hashes of the answers that it was the first to use. A student's earlier answers are recognised
only if all of them are in the log unchanged, because ids such as row numbers are given to new students every year.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch

from uats_pipeline.base.hashing import mix, text_keys
from uats_pipeline.models.marks.categories import level_of
from uats_pipeline.models.matrix import ResponseMatrix


def ledger_of(responses: ResponseMatrix, chosen: np.ndarray, is_failed: np.ndarray) -> pd.DataFrame:
    """One row per chosen response: the number of its `record`, the hash of its `answer`, and any `level` of credit.

    A student's answers to the items that failed review are a record of their own, so that the rest are still
    recognised when a key has been corrected.
    """
    record = 2 * responses.student + is_failed[responses.item]
    ledger = pd.DataFrame({"record": record[chosen].astype(np.int32), "answer": _keys(responses)[chosen]})
    return ledger.assign(level=_levels(responses)[chosen]) if responses.has_partial_credit.any() else ledger


def used_answers(responses: ResponseMatrix, ledgers: Iterable[pd.DataFrame]) -> np.ndarray:
    """A flag for each response."""
    keys, is_used = pd.Index(_keys(responses)), np.zeros(len(responses.item), dtype=bool)
    for ledger in ledgers:
        place, record = keys.get_indexer(ledger["answer"]), ledger["record"].to_numpy()
        is_changed = (place < 0) | (_levels(responses)[place] != ledger["level"] if "level" in ledger else False)
        is_whole = np.bincount(record, is_changed) == 0
        is_used[place[is_whole[record]]] = True
    return is_used


def _levels(responses: ResponseMatrix) -> np.ndarray:
    return level_of(torch.from_numpy(responses.credit).float()).numpy().astype(np.int8)


def _keys(responses: ResponseMatrix) -> np.ndarray:
    item_keys = text_keys(responses.item_table["item_id"].tolist())
    return mix(responses.student_keys[responses.student], item_keys[responses.item]).numpy() ^ responses.correct
