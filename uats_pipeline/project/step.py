"""How a step of the pipeline is declared, and how steps are grouped into stages."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Concatenate, Literal

if TYPE_CHECKING:
    from uats_pipeline.project.settings.dataset import DatasetSettings
    from uats_pipeline.project.store.stamps import Store, Stored
    from uats_pipeline.project.work import Product, Work

type Listed[Entry] = Sequence[Entry] | Callable[..., Iterable[Entry]]
"""The entries, or a function that gives them from the dataset's settings and the step's arguments."""
Until = Literal["responses", "calibration", "report", "release"]


@dataclass(frozen=True, eq=False)
class StepKind[**Arguments]:
    """A function that `step` has declared. Calling it names one of its steps, and does no work."""

    work: "Callable[Concatenate[Work, Arguments], Product]"
    name: str
    each: "Callable[[DatasetSettings], Iterable[tuple[Any, ...]]] | None"
    after: "Listed[Step]"
    settings: Listed[str]
    checks: Mapping[str, str]
    advice: Mapping[str, str]
    trains: bool
    reads_source: bool
    in_root: bool
    still_holds: "Callable[[Stored], bool] | None"

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> "Step":
        named = dict(zip(inspect.getargs(self.work.__code__).args[1:], arguments, strict=False)) | keywords
        return Step(self.name.format(**named), self, named)

    def steps(self, settings: "DatasetSettings") -> list["Step"]:
        return [self(*arguments) for arguments in (self.each(settings) if self.each else [()])]  # type: ignore[call-arg]


@dataclass(frozen=True)
class Step:
    """One call of a declared function. It is done again only if its code, arguments, settings or inputs change."""

    name: str
    kind: StepKind[...] = field(compare=False, repr=False)
    arguments: Mapping[str, Any] = field(compare=False, repr=False)

    def inputs(self, settings: "DatasetSettings") -> list["Step"]:
        return self._listed(self.kind.after, settings)

    def keys(self, settings: "DatasetSettings") -> list[str]:
        return self._listed(self.kind.settings, settings)

    def _listed[Entry](self, entries: Listed[Entry], settings: "DatasetSettings") -> list[Entry]:
        return list(dict.fromkeys(entries(settings, **self.arguments) if callable(entries) else entries))


def step[**Arguments](
    name: str,
    *,
    each: "Callable[[DatasetSettings], Iterable[tuple[Any, ...]]] | None" = None,
    after: Listed[Step] = (),
    settings: Listed[str] = (),
    checks: Mapping[str, str] | None = None,
    advice: Mapping[str, str] | None = None,
    trains: bool = False,
    reads_source: bool = False,
    in_root: bool = False,
    still_holds: "Callable[[Stored], bool] | None" = None,
) -> "Callable[[Callable[Concatenate[Work, Arguments], Product]], StepKind[Arguments]]":
    """Declare a function as a step. The first line of its docstring describes it in the UI.

    Args:
        name: The folder of its files, with the function's arguments in braces.
        each: The arguments of every such step that a dataset has. Without it, there is one step.
        after: The steps whose files it may read.
        settings: What it may read of the dataset's settings, with dots for nesting. A selector's name stands for
            its options and, if it is from another package, its code.
        checks: The name of each blocking check, with what it promises.
        advice: Checks that are reported and block nothing.
        trains: It runs in the GPU pool, or on the cluster's GPU queue.
        reads_source: It is done again when the dataset's source files change.
        in_root: Its files go in the dataset's folder, and not in one named after it.
        still_holds: For a step that also depends on the dataset's releases: whether its stored result does.
    """
    return lambda work: StepKind(
        work, name, each, after, settings, checks or {}, advice or {}, trains, reads_source, in_root, still_holds
    )


@dataclass(frozen=True, eq=False)
class Stage:
    """Steps that Dagster shows as one asset.

    Attributes:
        until: The first value of ``--until`` that includes it.
        after: The stages that it follows directly. Its steps may read those, and any before them.
        waves: The steps of one wave may run at once, after those of the wave before.
        page: The report that it writes.
        afresh: Facts and checks that no step can store, because they change without a run.
    """

    name: str
    description: str
    until: Until
    after: Sequence["Stage"]
    waves: Sequence[Sequence[StepKind[...]]]
    page: str | None = None
    afresh: "Callable[[Store], Product] | None" = None

    @property
    def kinds(self) -> list[StepKind[...]]:
        return [kind for wave in self.waves for kind in wave]

    def steps(self, settings: "DatasetSettings") -> list[Step]:
        return [each for kind in self.kinds for each in kind.steps(settings)]
