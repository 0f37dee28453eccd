"""Where things run and are stored, as in `resources/NAME.yaml`. Secrets come from the environment, never from here."""

import os
from typing import Annotated, Literal

from pydantic import Field, field_validator

from uats_pipeline.base.settings import Settings
from uats_pipeline.errors import UatsError


class StorageSettings(Settings):
    root: str = "output"

    @property
    def is_bucket(self) -> bool:
        return self.root.startswith("s3://")

    @field_validator("root")
    @classmethod
    def _is_folder_or_bucket(cls, root: str) -> str:
        if "://" in root and (not root.startswith("s3://") or "@" in root or "?" in root):
            raise ValueError("give a folder, or s3://BUCKET/FOLDER with its credentials in the environment.")
        return root


class ComputeSettings(Settings):
    """Results depend on `threads`, so its default is the same on every machine and under every executor."""

    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    parallel_steps: Literal["auto"] | Annotated[int, Field(ge=1, le=256)] = "auto"
    threads: int = Field(1, ge=1, le=256)


class CelerySettings(Settings):
    """The first two name environment variables."""

    redis_url_from: str = Field("UATS_REDIS_URL", pattern=r"^\w+$")
    postgres_url_from: str = Field("UATS_POSTGRES_URL", pattern=r"^\w+$")
    retry_after_s: int = Field(1800, ge=1)

    def require_environment(self) -> None:
        for name, start in ((self.redis_url_from, "redis"), (self.postgres_url_from, "postgresql+psycopg2://")):
            if not os.environ.get(name, "").startswith(start):
                raise UatsError(f"A cluster needs the environment variable {name}, with a URL that starts {start}")

    def redis_url(self) -> str:
        """Celery has no default for checking a certificate: half of it refuses to start, and half checks nothing."""
        self.require_environment()
        url = os.environ[self.redis_url_from]
        if url.startswith("rediss://") and "ssl_cert_reqs=" not in url:
            return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required"
        return url


class ResourceSettings(Settings):
    storage: StorageSettings = StorageSettings()
    compute: ComputeSettings = ComputeSettings()
    celery: CelerySettings | None = None

    @property
    def runs_in_one_process(self) -> bool:
        """As far as Dagster knows. Under `auto`, that process has helpers."""
        return not self.celery and self.compute.parallel_steps in ("auto", 1)
