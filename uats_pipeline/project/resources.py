"""Where things run and are stored, as in `resources/NAME.yaml`."""

from pydantic import Field

from uats_pipeline.settings import Settings


class StorageSettings(Settings):
    root: str = Field("output", pattern=r"^[^:]*$|^[A-Za-z]:[\\/][^:]*$")


class ComputeSettings(Settings):
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    parallel_steps: int = Field(1, ge=1, le=256)
    threads: int | None = Field(None, ge=1, le=256)


class ResourceSettings(Settings):
    storage: StorageSettings = StorageSettings()
    compute: ComputeSettings = ComputeSettings()
