"""Named parts that are imported on first use, so that settings can be checked without loading torch."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Generic, TypeVar

from uats_pipeline.errors import UatsError, suggest

Part = TypeVar("Part")


class Registry(Generic[Part]):
    """Maps each name to a ``module:attribute`` address."""

    def __init__(self, kind: str, addresses: dict[str, str]) -> None:
        self.kind = kind
        self._addresses = addresses

    def __iter__(self) -> Iterator[str]:
        return iter(self._addresses)

    def __getitem__(self, name: str) -> Part:
        return resolve_name(self._addresses[self.require(name)])

    def require(self, name: str) -> str:
        """The name itself, if it is registered."""
        if name not in self._addresses:
            raise UatsError(f"There is no {self.kind} named '{name}'. {suggest(str(name), self)}")
        return name
