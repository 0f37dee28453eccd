"""All that the pages say of one release. It is kept beside the release, so that a rollback can show it again."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from uats_pipeline.base.encoding import decode_table, encode
from uats_pipeline.release.bundle import Bundle

_EVIDENCE = "evidence_"


@dataclass(frozen=True)
class Evidence:
    """What the log showed of the release's model, selector and rule, on each fold's test students.

    Attributes:
        facts: Of the `release` whose log it is, the `students`, the saving, any decision and the mastery rule.
        tables: `lengths` and `groups`; with a decision, `decisions`; under the rule `pass_mark`, `sweep` too.
    """

    facts: dict[str, Any]
    tables: dict[str, pd.DataFrame]

    def decision(self, measure: str) -> pd.Series:
        """Everyone's `value`, `low` and `high`."""
        return self.tables["decisions"].set_index(["group", "measure"]).loc["", measure]

    @property
    def base_rate(self) -> float:
        """The agreement of giving every student the commoner result."""
        passes = self.decision("passes")["value"]
        return max(passes, 1 - passes)

    @property
    def decides_well(self) -> bool:
        return bool(self.decision("agreement")["low"] > self.base_rate)


@dataclass(frozen=True)
class Dossier:
    """Attributes:
    facts: The release's `name`, its `manifest` and its `plan`, and any `flags` from the review of its log.
    tables: Those of `release.profile`, with its `items`, and any `modules`, `cuts`, `raw_scores` and `unfair` items.
    evidence: None for a release that was made before dossiers were kept.
    """

    facts: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    evidence: Evidence | None = None

    def pack(self) -> Bundle:
        tables, evidence = self.tables, self.evidence
        tables = tables | {_EVIDENCE + name: table for name, table in (evidence.tables if evidence else {}).items()}
        files = {f"{name}.parquet": encode("", table) for name, table in tables.items()}
        record = {"facts": self.facts, "evidence": evidence and evidence.facts}
        return Bundle.of(files | {"dossier.json": encode("", record)}, {})

    @classmethod
    def unpack(cls, bundle: Bundle) -> "Dossier":
        record = json.loads(bundle.files["dossier.json"])
        tables = {name[:-8]: decode_table(raw) for name, raw in bundle.files.items() if name.endswith(".parquet")}
        shown = {name.removeprefix(_EVIDENCE): tables.pop(name) for name in list(tables) if name.startswith(_EVIDENCE)}
        return cls(record["facts"], tables, record["evidence"] and Evidence(record["evidence"], shown))

    @property
    def name(self) -> str:
        return self.facts["name"]

    @property
    def manifest(self) -> dict[str, Any]:
        return self.facts["manifest"]

    @property
    def plan(self) -> dict[str, Any]:
        return self.facts["plan"]

    @property
    def cat(self) -> dict[str, Any]:
        return self.plan["adaptive"]["cat"]

    @property
    def is_simulated(self) -> bool:
        return bool(self.manifest.get("is_simulated") or self.manifest["settings"].get("simulate"))

    @property
    def unit(self) -> float:
        """Points of the reported score in one of ability."""
        return self.plan["scale"]["sd"] if self.plan.get("scale") else 1.0

    @cached_property
    def figures(self) -> pd.Series:
        """The CAT's row of `tests`."""
        return self.of_test("tests", "cat").iloc[0]

    def of_test(self, table: str, test: str) -> pd.DataFrame:
        rows = self.tables.get(table, pd.DataFrame({"test": []}))
        return rows[rows["test"] == test]

    def with_status(self, status: str) -> pd.DataFrame:
        return self.tables["items"][self.tables["items"]["status"] == status]
