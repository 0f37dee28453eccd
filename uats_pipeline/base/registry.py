"""Named parts that are imported on first use, so that settings can be checked without loading torch."""

from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import entry_points
from pkgutil import resolve_name

from uats_pipeline.errors import UatsError, suggest


class Registry[Part]:
    """Maps each name to a ``module:attribute`` address. Other packages add theirs under the entry point `group`."""

    def __init__(self, kind: str, addresses: dict[str, str], group: str | None = None) -> None:
        self.kind, self.built_in, self._group = kind, addresses, group

    def __iter__(self) -> Iterator[str]:
        return iter([*self.built_in, *self._added])

    def __contains__(self, name: str) -> bool:
        return name in self.built_in or name in self._added

    def __getitem__(self, name: str) -> Part:
        return resolve_name(self.address(name))

    def address(self, name: str) -> str:
        return self.built_in.get(self.require(name)) or self._added[name]

    def require(self, name: str) -> str:
        """The name itself, if it is registered."""
        if name not in self:
            raise UatsError(f"There is no {self.kind} named '{name}'. {suggest(str(name), self)}")
        return name

    @cached_property
    def _added(self) -> dict[str, str]:
        found = {point.name.lower(): point.value for point in entry_points(group=self._group)} if self._group else {}
        return {name: found[name] for name in sorted(found) if name not in self.built_in}
