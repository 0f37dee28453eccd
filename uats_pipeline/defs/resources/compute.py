"""What a step computes on."""

import dagster as dg

GPU_POOL = GPU_QUEUE = "gpu"


class Compute(dg.ConfigurableResource):
    """A torch device, and the CPU threads that one step uses."""

    device: str
    threads: int
