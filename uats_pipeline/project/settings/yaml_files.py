"""Settings files, read and rewritten with their comments kept."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.resolver import VersionedResolver

from uats_pipeline.base.files import write_files
from uats_pipeline.errors import UatsError
from uats_pipeline.ingest.formats.text_files import read_as_utf8
from uats_pipeline.ingest.limits import refuse_past

_MAX_BYTES = 2**20


class _NumbersAsWritten(VersionedResolver):
    """Leaves numbers and dates as text, so that the ids 007 and 1.10 survive. Settings convert what they need."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        return self.DEFAULT_SCALAR_TAG if str(tag).endswith((":int", ":float", ":timestamp")) else tag


def _yaml() -> YAML:
    yaml = YAML()
    yaml.Resolver, yaml.width = _NumbersAsWritten, 4096
    return yaml


def read_yaml(path: Path, label: str) -> dict[str, Any]:
    refuse_past(_MAX_BYTES, path.stat().st_size, "bytes", label)
    # A no-break space comes from pasting out of a web page, and is never meant.
    text = read_as_utf8(path, label, None)[0].decode("utf-8-sig").replace("\u00a0", " ")
    try:
        values = _yaml().load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        hint = " Indent with spaces, not tabs." if "\t" in text else ""
        raise UatsError(f"{label}{place} is not valid YAML: {getattr(error, 'problem', error)}.{hint}") from None
    if not isinstance(values, dict):
        raise UatsError(f"{label} must hold `key: value` lines, with a space after each colon.")
    return values


def write_yaml(path: Path, values: dict[str, Any]) -> None:
    text = io.StringIO()
    _yaml().dump(values, text)
    write_files({path: text.getvalue().encode()})


def apply_assignment(values: dict[str, Any], assignment: str) -> None:
    """Apply ``a.b=VALUE``. The value is YAML where it can be, and otherwise text."""
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip():
        raise UatsError(f"--set takes KEY=VALUE, such as test_length=10, not '{assignment}'.")
    try:
        value = _yaml().load(text)
    except YAMLError:
        value = text
    *parents, last = key.strip().split(".")
    for parent in parents:
        if not isinstance(values.get(parent), dict):
            values[parent] = {"source": values[parent]} if parent == "bank" and values.get(parent) else {}
        values = values[parent]
    # A column may be called #id or [x]; as YAML those would be a comment and a list.
    values[last] = text if parents == ["columns"] and text[:1] not in "'\"" and text != "null" else value
