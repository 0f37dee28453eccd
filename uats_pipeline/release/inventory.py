"""Every item that a programme has known, with its status: what one release hands on to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from uats_pipeline.base.encoding import Content, decode_table, decode_weights
from uats_pipeline.models.bank import Bank
from uats_pipeline.release.packing import Reader, pack_bank, unpack_bank

LIVE, PRETEST, RETIRED = "live", "pretest", "retired"
# Why an item is not live. Each reads on from "Item 7: ".
UNANSWERED = "nobody has answered it"
UNLINKED = "no answers tie it to the scale"
TOO_FEW = "too few answers so far"
EXCLUDED = "listed in exclude_items"
ABSENT = "absent from the log to which the bank was fitted anew"
MISKEYED = "looks miskeyed"
WEAK = "tells too little of ability"
EXTREME = "all answer it alike"
UNFAIR = "works differently between groups"
FAILED_REVIEW = (MISKEYED, WEAK, EXTREME, UNFAIR)
_WAITING = (UNANSWERED, UNLINKED, TOO_FEW)
_UNCERTAINTY = ("covariance", "drift_evidence")


@dataclass(frozen=True)
class Inventory:
    """Attributes:
    items: The item table, sorted by id, with any keys.
    reasons: By `item_id`, in the same order: why the item is not live, or empty text if it is, exclusion aside.
    seconds: By `item_id`: the mean response time, where it is known.
    bank: The items that have an estimate on the programme's scale. One that failed review has none.
    excluded: The items that the user has retired. Each returns to what it was when it is no longer listed.
    """

    items: pd.DataFrame
    reasons: pd.Series
    seconds: pd.Series
    bank: Bank
    excluded: Sequence[str] = ()

    @classmethod
    def of_bank(cls, bank: Bank, items: pd.DataFrame, miskeyed: list[str]) -> "Inventory":
        """For a release of which only the bundle is at hand. `items` has at least the bank's."""
        ids, is_answered = pd.Index(items["item_id"]), bank.evidence > 0
        reasons = np.select(
            [ids.isin(bank.parameters["item_id"][is_answered]), ids.isin(miskeyed)], ["", MISKEYED], UNANSWERED
        )
        return cls(items, pd.Series(reasons, ids), pd.Series(np.nan, ids), bank.of_rows(np.flatnonzero(is_answered)))

    def with_reason(self, *reasons: str) -> list[str]:
        return self.reasons.index[self._shown_reasons.isin(reasons)].tolist()

    @property
    def live(self) -> Bank:
        return self.bank.of_rows(np.flatnonzero(self.bank.parameters["item_id"].isin(self.with_reason(""))))

    def statuses(self) -> pd.DataFrame:
        """One row per item: `item_id`, `status`, `reason`, and the `responses` behind its estimate."""
        reasons = self._shown_reasons
        status = np.select([reasons == "", reasons.isin(_WAITING)], [LIVE, PRETEST], RETIRED)
        counts = self.bank.parameters.set_index("item_id")["responses"].reindex(self.reasons.index, fill_value=0)
        return pd.DataFrame({"status": status, "reason": reasons, "responses": counts}).reset_index()

    def pack(self, prefix: str = "") -> dict[str, Content]:
        state = pd.DataFrame({"reason": self.reasons, "seconds": self.seconds}).reset_index()
        state["excluded"] = state["item_id"].isin(self.excluded)
        uncertainty = {name: value for name in _UNCERTAINTY if (value := getattr(self.bank, name)) is not None}
        files = {"items.parquet": self.items, "state.parquet": state, "uncertainty.safetensors": uncertainty}
        return {prefix + name: content for name, content in (files | pack_bank(self.bank)).items()}

    @classmethod
    def unpack(cls, read: Reader, prefix: str = "") -> "Inventory":
        items, state = (decode_table(read(f"{prefix}{name}.parquet")) for name in ("items", "state"))
        uncertainty = decode_weights(read(f"{prefix}uncertainty.safetensors"))
        bank = replace(
            unpack_bank(lambda name: read(prefix + name), items),
            covariance=uncertainty.get("covariance"),
            drift_evidence=uncertainty.get("drift_evidence"),
        )
        state = state.set_index("item_id")
        return cls(items, state["reason"], state["seconds"], bank, state.index[state["excluded"]].tolist())

    @property
    def _shown_reasons(self) -> pd.Series:
        return self.reasons.mask(self.reasons.index.isin(self.excluded), EXCLUDED)
