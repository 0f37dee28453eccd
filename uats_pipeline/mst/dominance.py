"""Items that no optimal module needs. Dropping them leaves the optimum as it is, and makes the programme small."""

import heapq

import numpy as np


def undominated(
    information: np.ndarray, kind: np.ndarray, seconds: np.ndarray | None, has_enemy: np.ndarray, needed: int
) -> np.ndarray:
    """The items that fewer than `needed` others of their kind beat, in information and in time.

    With `needed` places in all the modules, one of those others is always free to take a dropped item's place.
    An item with an enemy might not be, and so beats none.
    """
    order = np.lexsort((-information, kind))
    if seconds is None:
        ahead = np.cumsum(~has_enemy[order]) - ~has_enemy[order]
        return np.sort(order[ahead - ahead[np.searchsorted(kind[order], kind[order])] < needed])
    kept, last_kind = [], -1
    quickest: list[float] = []
    for item, its_kind, time, is_risky in zip(
        *(values.tolist() for values in (order, kind[order], seconds[order], has_enemy[order])), strict=True
    ):
        if its_kind != last_kind:
            quickest, last_kind = [], its_kind
        if len(quickest) < needed or time < -quickest[0]:
            kept.append(item)
            if not is_risky:
                (heapq.heappush if len(quickest) < needed else heapq.heapreplace)(quickest, -time)
    return np.sort(kept)
