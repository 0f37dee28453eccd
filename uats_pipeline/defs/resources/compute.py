"""What a step computes on."""

import dagster as dg
from pydantic import PrivateAttr

from uats_pipeline.project.crew import Crew

GPU_POOL = GPU_QUEUE = "gpu"


class Compute(dg.ConfigurableResource):
    """A torch device, and the CPU threads that one step uses."""

    device: str
    threads: int
    _crews: dict[str, Crew | None] = PrivateAttr(default_factory=dict)

    @property
    def crews(self) -> dict[str, Crew | None]:
        """The helpers of each dataset in this run. None if it has none."""
        return self._crews

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        for crew in filter(None, self._crews.values()):
            crew.close()
        self._crews.clear()
