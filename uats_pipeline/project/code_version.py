"""Fingerprints of the code behind each kind of step, so that an upgrade makes again only what it could change."""

import hashlib
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from uats_pipeline.project.step import LOG, Step
from uats_pipeline.project.store import fingerprint
from uats_pipeline.selection.registry import SELECTORS

_PACKAGE = Path(__file__).parents[1]
_INTERFACES = ("cli.py", "commands", "definitions.py", "defs", "device_check.py")
_NUMERICAL_LIBRARIES = ("uats-pipeline", "torch", "numpy", "scipy", "pandas", "pyarrow")


def library_versions() -> dict[str, str]:
    return {name: _version(name) for name in _NUMERICAL_LIBRARIES}


def code_version(step: Step) -> str:
    kind = "reading" if step.name == LOG else "drawing" if step.draws else "computing"
    added = [name for name in step.settings if name not in SELECTORS.built_in and name in SELECTORS]
    return fingerprint(_of_kind(kind), *map(_of_added_selector, added))


@cache
def _of_kind(kind: str) -> str:
    parts = [path for path in _PACKAGE.iterdir() if path.name not in _INTERFACES]
    libraries = [*_NUMERICAL_LIBRARIES, "matplotlib"] if kind == "drawing" else _NUMERICAL_LIBRARIES
    if kind == "reading":
        parts, libraries = [_PACKAGE / "ingest"], ["uats-pipeline", "duckdb", "numpy", "pandas", "pyarrow"]
    elif kind == "computing":
        parts.remove(_PACKAGE / "reports")
    files = sorted(file for part in parts for file in (part, *part.rglob("*")) if file.suffix in (".py", ".html"))
    return fingerprint(
        hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest(), *map(_version, libraries)
    )


@cache
def _of_added_selector(name: str) -> str:
    """The source of the module that defines it."""
    spec = find_spec(SELECTORS.address(name).partition(":")[0])
    return hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest() if spec and spec.origin else ""


@cache
def _version(library: str) -> str:
    # The CPU and CUDA builds of one torch release may work side by side in a cluster.
    return version(library).partition("+")[0]
