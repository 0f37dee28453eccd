"""What a step computes on."""

from typing import TYPE_CHECKING

import dagster as dg

if TYPE_CHECKING:
    import torch

GPU_POOL = "gpu"


class Compute(dg.ConfigurableResource):
    """A torch device, and the CPU threads that one step may use."""

    device: str = "auto"
    threads: int = 1

    def activate(self) -> "torch.device":
        """Apply the thread count, and give the device. CUDA is first touched here, after any fork."""
        # Imported here so that a run that only reads a log does not wait for torch.
        import torch

        from uats_pipeline.devices import resolve_device

        torch.set_num_threads(self.threads)
        return resolve_device(self.device)
