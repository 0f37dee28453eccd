"""Unscored items, seeded into sittings so that they gather the answers that they need to go live."""

from collections import defaultdict
from collections.abc import Collection

import pandas as pd
import torch

from uats_pipeline.base.hashing import mix, salt, text_keys, uniform

LAST = 10**6
"""The position of an item that waits until the scored test is over."""
_ITEMS, _POSITIONS = salt("pretest items", 0), salt("pretest positions", 0)


class Pretest:
    """Each item is as likely to be seeded as any other. `items` is an item table that has the live ones too."""

    def __init__(self, item_ids: list[str], per_sitting: int, items: pd.DataFrame, *, obeys_enemies: bool) -> None:
        self.item_ids, self._per_sitting, self._keys = item_ids, per_sitting, text_keys(item_ids)
        self._enemies: dict[str, set[str]] = defaultdict(set)
        if per_sitting and obeys_enemies and "enemies" in items:
            pairs = items[["item_id", "enemies"]].explode("enemies")
            for item_id, enemy in pairs[pairs["enemies"].isin(items["item_id"])].to_numpy():
                self._enemies[item_id].add(enemy)
                self._enemies[enemy].add(item_id)

    def plan(
        self, key: int, length: int, available: Collection[str] | None, *, at_the_end: bool
    ) -> list[tuple[str, int]]:
        """A sitting's items, each with the number of scored questions before it, in that order.

        An item that has a live enemy comes last, so that it never changes which scored items a student may get.
        All come `at_the_end` of a test of sets, so that none interrupts a set.
        """
        if not self._per_sitting:
            return []
        chosen: list[str] = []
        for index in mix(mix(self._keys, _ITEMS), key).argsort().tolist():
            item_id = self.item_ids[index]
            if (available is None or item_id in available) and self.may_follow(item_id, chosen):
                chosen.append(item_id)
            if len(chosen) == self._per_sitting:
                break
        draws = uniform(mix(mix(torch.arange(len(chosen)), _POSITIONS), key)).tolist()
        positions = [
            int(draw * length) if not at_the_end and self._enemies.get(item_id, set()).issubset(self.item_ids) else LAST
            for item_id, draw in zip(chosen, draws, strict=True)
        ]
        return sorted(zip(chosen, positions, strict=True), key=lambda pair: pair[1])

    def may_follow(self, item_id: str, asked: Collection[str]) -> bool:
        return self._enemies.get(item_id, set()).isdisjoint(asked)
