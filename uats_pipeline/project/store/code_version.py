"""Fingerprints of code, so that an edit or an upgrade makes again only what it could change.

A function's code is its own and that of every definition in this package that it uses, directly or not. Comments,
docstrings, layout and the types in a signature are left out.
"""

import ast
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from uats_pipeline.project.store.stamps import Store, fingerprint
from uats_pipeline.selection.registry import SELECTORS

Address = tuple[str, str | None]
"""A module, and one of its names or None for all of them."""

_PACKAGE = Path(__file__).parents[2]
_NUMERICAL_LIBRARIES = ("uats-pipeline", "torch", "numpy", "scipy", "pandas", "pyarrow")
# These count only for the code that uses them.
_OTHER_LIBRARIES = {
    name: name
    for name in ("charset_normalizer", "duckdb", "jinja2", "matplotlib", "openpyxl", "pyreadstat", "python_calamine")
}
_OTHER_LIBRARIES["sklearn"] = "scikit-learn"
# How a registry names a part, and a report its package of templates.
_ADDRESS = re.compile(r"(uats_pipeline(?:\.\w+)+)(?::(\w+))?")


def library_versions() -> dict[str, str]:
    return {name: _version(name) for name in _NUMERICAL_LIBRARIES}


def address_of(function_or_class: Any) -> Address:
    return function_or_class.__module__, function_or_class.__name__


@cache
def code_version(*roots: Address) -> str:
    """A step that the roots refer to is left out, since its files stand for it."""
    found: dict[Address, _Code] = {}
    waiting, libraries = [*roots, address_of(Store)], set(_NUMERICAL_LIBRARIES)
    while waiting:
        module, name = address = waiting.pop()
        if address in found:
            continue
        if (package := module.partition(".")[0]) != _PACKAGE.name:
            libraries.update(filter(None, [_OTHER_LIBRARIES.get(package)]))
        elif not (code := _code(module, name)).is_step or address in roots:
            found[address] = code
            waiting += code.uses
    return fingerprint(sorted(code.digest for code in found.values()), [_version(name) for name in sorted(libraries)])


def package_version() -> str:
    """Of every byte of the package, which is quicker to find than any step's version."""
    files = sorted(path for path in _PACKAGE.rglob("*") if path.suffix in (".py", ".html", ".css", ".js"))
    return fingerprint(_digest(files), *map(_version, (*_NUMERICAL_LIBRARIES, *_OTHER_LIBRARIES.values())))


def added_selector_versions(names: Iterable[str]) -> list[str]:
    """Of the module that defines each of these that is a selector from another package."""
    added = [name for name in names if name not in SELECTORS.built_in and name in SELECTORS]
    specs = (find_spec(SELECTORS.address(name).partition(":")[0]) for name in added)
    return [_digest([Path(spec.origin)]) for spec in specs if spec and spec.origin]


@dataclass(frozen=True)
class _Code:
    digest: str
    uses: list[Address]
    is_step: bool = False


@dataclass
class _Module:
    """`statements` holds those that define each name, and under None those that run whichever name is used."""

    statements: dict[str | None, list[ast.stmt]] = field(default_factory=lambda: defaultdict(list))
    imports: dict[str, Address] = field(default_factory=dict)


@cache
def _code(module: str, name: str | None) -> _Code:
    parsed = _parsed(module)
    if name is None:
        templates = sorted(_path(module).glob("templates/*"))
        return _Code(_digest(templates), [(module, each) for each in parsed.statements if each])
    if name not in parsed.statements:
        return _Code("", [parsed.imports.get(name, (f"{module}.{name}", None))])
    own = parsed.statements[name]
    if is_step := _is_step(own[0]):
        own = [own[0].args, *own[0].body]  # type: ignore[attr-defined]
    tokens, words, uses = [name], set[str](), list[Address]()
    _read([*own, *parsed.statements.get(None, [])], tokens, words, uses)
    uses += [(module, word) for word in words if word in parsed.statements or word in parsed.imports]
    return _Code(hashlib.sha256(repr(tokens).encode()).hexdigest(), uses, is_step)


def _read(node: Any, tokens: list[str], words: set[str], addresses: list[Address]) -> None:
    """Collect what the code does, the names that it uses, and the addresses that it holds as text."""
    if isinstance(node, list):
        tokens.append("[")
        for each in node:
            if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)):
                _read(each, tokens, words, addresses)
        tokens.append("]")
    elif isinstance(node, ast.Name):
        tokens.append(node.id)
        words.add(node.id)
    elif isinstance(node, ast.AST):
        tokens.append(type(node).__name__)
        for part in node._fields:
            if part != "returns" and not (part == "annotation" and isinstance(node, ast.arg)):
                _read(getattr(node, part, None), tokens, words, addresses)
    else:
        tokens.append(repr(node))
        if isinstance(node, str) and (match := _ADDRESS.fullmatch(node)):
            addresses.append((match[1], match[2]))


def _is_step(statement: ast.stmt) -> bool:
    calls = (each for each in getattr(statement, "decorator_list", []) if isinstance(each, ast.Call))
    return any(getattr(call.func, "id", None) == "step" for call in calls)


@cache
def _parsed(module: str) -> _Module:
    path, parsed = _path(module), _Module()
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    body = ast.parse(file.read_bytes()).body if file.exists() else []
    for statement in body:
        targets = getattr(statement, "targets", [getattr(statement, "target", None)])
        names = [each.id for target in filter(None, targets) for each in ast.walk(target) if isinstance(each, ast.Name)]
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names = [statement.name]
        elif isinstance(statement, ast.TypeAlias):
            names = [statement.name.id]
        elif isinstance(statement, ast.Import | ast.ImportFrom) or _is_for_types(statement):
            continue
        for name in names or [None]:  # type: ignore[list-item]
            parsed.statements[name].append(statement)
    while body:
        statement = body.pop()
        if isinstance(statement, ast.ImportFrom):
            parsed.imports |= {each.asname or each.name: (str(statement.module), each.name) for each in statement.names}
        elif isinstance(statement, ast.Import):
            parsed.imports |= {
                each.asname or each.name.partition(".")[0]: (each.name, None) for each in statement.names
            }
        for block in ("body", "orelse", "finalbody", "handlers"):
            body += getattr(statement, block, [])
    return parsed


def _is_for_types(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and getattr(statement.test, "id", None) == "TYPE_CHECKING"


def _path(module: str) -> Path:
    return _PACKAGE.joinpath(*module.split(".")[1:])


def _digest(files: list[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache
def _version(library: str) -> str:
    # The CPU and CUDA builds of one torch release may work side by side in a cluster.
    return version(library).partition("+")[0]
