"""A dataset's releases, and which one is current. This module loads no torch.

No file of a release is ever rewritten, and a release's name ends in its checksum, so two runs cannot mix theirs.
"""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from uats_pipeline.errors import UatsError, listed
from uats_pipeline.files import write_files
from uats_pipeline.release.bundle import MANIFEST, Bundle

_NAME = re.compile(r"\d{4,}-[0-9a-f]{8}")


class Shelf:
    def __init__(self, dataset_folder: Path) -> None:
        self.folder = dataset_folder / "releases"
        self._pointer = self.folder / "current.json"

    def names(self) -> list[str]:
        """The oldest first."""
        found = [path.parent.name for path in self.folder.glob(f"*/{MANIFEST}")]
        return sorted(filter(_NAME.fullmatch, found), key=lambda name: (_number(name), name))

    def find(self, wanted: str | int) -> str:
        """From a release's name or its number."""
        names, text = self.names(), str(wanted).strip()
        found = [name for name in names if name == text or (text.isdecimal() and _number(name) == int(text))]
        if len(found) != 1:
            raise UatsError(f"'{text}' does not name one release. Choose from: {listed(names[::-1]) or 'none yet'}.")
        return found[0]

    def current(self) -> str | None:
        return next(reversed(self._promoted()), None)

    def add(self, bundle: Bundle) -> str:
        """Its name. A bundle that is here already keeps the one it has."""
        names, ending = self.names(), bundle.checksum[:8]
        if same := [name for name in names if name.endswith(ending)]:
            return same[0]
        name = f"{max(map(_number, names), default=0) + 1:04}-{ending}"
        write_files(bundle.contents(self.folder / name), durable=True)
        return name

    def promote(self, name: str) -> None:
        Bundle.read(self.folder / name)
        try:
            earlier = [each for each in self._promoted() if each != name]
        except UatsError:
            earlier = []
        self._point([*earlier, name])

    def roll_back(self) -> str:
        """Return to the release that was current before this one, and give its name."""
        earlier = self._promoted()[:-1]
        if not earlier:
            raise UatsError("No release was current before this one. See: uats releases")
        Bundle.read(self.folder / earlier[-1])
        self._point(earlier)
        return earlier[-1]

    def decision(self, name: str) -> dict[str, Any] | None:
        """When it was `made`, whether it was `promoted` then, and its `checks`."""
        path = self.folder / "decisions" / f"{name}.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def record_decision(self, name: str, decision: dict[str, Any]) -> None:
        dated = {"made": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"), **decision}
        write_files({self.folder / "decisions" / f"{name}.json": json.dumps(dated, indent=1).encode()}, durable=True)

    def _promoted(self) -> list[str]:
        try:
            record = json.loads(self._pointer.read_bytes())
            names = [*record["before"], record["current"]]
            if all(map(_NAME.fullmatch, names)):
                return names
        except FileNotFoundError:
            return []
        except (ValueError, KeyError, TypeError):
            pass
        raise UatsError(f"{self._pointer} is damaged. Name the current release again with: uats promote")

    def _point(self, names: list[str]) -> None:
        record = {"current": names[-1], "before": names[:-1]}
        write_files({self._pointer: json.dumps(record, indent=1).encode()}, durable=True)


def _number(name: str) -> int:
    return int(name.split("-")[0])
