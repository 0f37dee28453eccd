"""Loaded once by the process from which parallel steps are forked, so that each starts warm and quiet."""

from importlib import import_module

from dagster._core.execution import context_creation_job

for module in (
    "uats_pipeline.project.steps.bundle",
    "uats_pipeline.defs.build",
    "torch._dynamo",
    "dagster._core.storage.event_log",
    "dagster._core.storage.runs",
):
    import_module(module)

# Each step's process announces itself on the console, by a logger that no setting reaches. The event is still stored.
context_creation_job.default_system_loggers = lambda instance: []
