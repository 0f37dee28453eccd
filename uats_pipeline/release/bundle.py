"""A release's files, under a manifest that vouches for each. This module loads no torch."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uats_pipeline.errors import UatsError

FORMAT = 3
MANIFEST = "manifest.json"
_CHECKSUM = "checksum"


@dataclass(frozen=True)
class Bundle:
    manifest: dict[str, Any]
    files: dict[str, bytes]

    @classmethod
    def of(cls, files: Mapping[str, bytes], facts: Mapping[str, Any]) -> "Bundle":
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        manifest = json.loads(json.dumps({"format": FORMAT, **facts, "files": hashes}))
        return cls(manifest | {_CHECKSUM: _checksum(manifest)}, dict(files))

    @classmethod
    def read(cls, folder: Path) -> "Bundle":
        manifest, files = read_manifest(folder), {}
        for name, expected in manifest["files"].items():
            if Path(name).name != name or not (folder / name).is_file():
                raise _damaged(folder, f"{name} is missing")
            files[name] = (folder / name).read_bytes()
            if hashlib.sha256(files[name]).hexdigest() != expected:
                raise _damaged(folder, f"{name} does not match its checksum")
        return cls(manifest, files)

    @property
    def checksum(self) -> str:
        """Of everything in the bundle, so that it tells one release from any other."""
        return self.manifest[_CHECKSUM]

    def contents(self, folder: Path) -> dict[Path, bytes]:
        """The manifest comes last: until it is there, the folder is not a release."""
        manifest = json.dumps(self.manifest, indent=1).encode()
        return {folder / name: content for name, content in (self.files | {MANIFEST: manifest}).items()}


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        is_newer = manifest["format"] > FORMAT
    except FileNotFoundError:
        raise _damaged(folder, f"{MANIFEST} is missing") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise _damaged(folder, f"{MANIFEST} cannot be read") from None
    if is_newer:
        raise UatsError(
            f"The release in {folder} has format {manifest['format']}, and this version reads up to {FORMAT}. "
            "Upgrade uats-pipeline."
        )
    if manifest.get(_CHECKSUM) != _checksum(manifest):
        raise _damaged(folder, f"{MANIFEST} does not match its checksum")
    return manifest


def _checksum(manifest: dict[str, Any]) -> str:
    vouched = {key: value for key, value in manifest.items() if key != _CHECKSUM}
    return hashlib.sha256(json.dumps(vouched, sort_keys=True).encode()).hexdigest()


def _damaged(folder: Path, cause: str) -> UatsError:
    return UatsError(f"The release in {folder} is damaged: {cause}. Restore it from a copy, or use: uats rollback")
