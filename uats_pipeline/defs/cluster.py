"""Steps on Celery workers, with Redis between them and the run."""

import os
from importlib.util import find_spec
from typing import Any

import dagster as dg

from uats_pipeline.errors import UatsError
from uats_pipeline.project.resources import CelerySettings

STEP_QUEUE = "dagster"


def require_libraries() -> None:
    if not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis", "s3fs"))):
        raise UatsError('A cluster needs more libraries. In the folder of uats-pipeline, run: pip install ".[cluster]"')


def cluster_executor(settings: CelerySettings) -> dg.ExecutorDefinition:
    """The URL is resolved when a run starts, so it is in no stored configuration."""
    require_libraries()
    from dagster_celery import celery_executor

    url = {"env": settings.redis_url_from}
    return celery_executor.configured({"broker": url, "backend": url, "config_source": _options(settings)})


def run_worker(settings: CelerySettings, queues: list[str], steps: int) -> None:
    from dagster_celery.make_app import make_app
    from dagster_celery.tasks import create_task

    url = os.environ[settings.redis_url_from]
    app = make_app({"broker": url, "backend": url})
    app.conf.update(_options(settings))
    create_task(app)
    # A process for each step lets a worker see a new dataset, and gives the step's memory back.
    options = [f"--queues={','.join(queues)}", f"--concurrency={steps}", "--max-tasks-per-child=1"]
    app.worker_main(["worker", *options, f"--hostname=uats-{os.getpid()}@%h", "--loglevel=WARNING", "--without-mingle"])


def _options(settings: CelerySettings) -> dict[str, Any]:
    """A step is acknowledged only when it ends, so one whose process or worker dies goes back on the queue."""
    return {
        "task_acks_late": True,
        "task_reject_on_worker_lost": True,
        "worker_prefetch_multiplier": 1,
        "broker_connection_retry_on_startup": True,
        "broker_transport_options": {"visibility_timeout": settings.retry_after_s, "max_retries": 3},
    }
