"""A dataset's stored steps, as far as they follow from its present settings and code."""

from functools import cached_property

from uats_pipeline.errors import UatsError
from uats_pipeline.project.code_version import code_version
from uats_pipeline.project.dataset import Dataset
from uats_pipeline.project.plan import plan
from uats_pipeline.project.step import LOG, Stage
from uats_pipeline.project.store import Store, Stored, fingerprint


class Results:
    """Each stamp is read once, so that whatever another run does meanwhile, this sees one state or gets an error."""

    def __init__(self, store: Store, dataset: Dataset, threads: int) -> None:
        self.store, self.dataset, self.threads = store, dataset, threads
        self.steps = plan(dataset.settings)
        self._opened: dict[str, Stored] = {}

    def __getitem__(self, name: str) -> Stored:
        if name not in self._opened:
            expected, stored = self.fingerprint(name), self.store.open(name)
            if stored.stamp["fingerprint"] != expected:
                raise UatsError(
                    f"{self.dataset.name}/{name} was made from other data, settings or code. Materialize it again."
                )
            self._opened[name] = stored
        return self._opened[name]

    def fingerprint(self, name: str) -> str:
        """Of all that the step is made from. An error names the first earlier step that is missing or out of date."""
        step = self.steps[name]
        inputs = {earlier: self[earlier].contents for earlier in step.after}
        values = {key: self._values.get(key) for key in step.settings}
        return fingerprint(code_version(step), values, step.arguments, inputs, None if name == LOG else self.threads)

    def is_current(self, name: str) -> bool:
        """Whether running the step again would change nothing. For the log, that reads the source's bytes."""
        try:
            stored = self[name]
        except UatsError:
            return False
        if name == LOG and (self.source is None or stored.stamp.get("source") != self.source):
            return False
        still_holds = self.steps[name].still_holds
        return stored.is_whole and (still_holds is None or still_holds(stored))

    def outdated(self, until: Stage = "release") -> list[str]:
        """The steps that may have to run. Some will find that those before them changed nothing."""
        found: dict[str, None] = {}
        for name, step in plan(self.dataset.settings, until).items():
            if any(earlier in found for earlier in step.after) or not self.is_current(name):
                found[name] = None
        return list(found)

    @cached_property
    def source(self) -> str | None:
        return self.dataset.source_checksum()

    @cached_property
    def _values(self) -> dict[str, object]:
        return self.dataset.values()
