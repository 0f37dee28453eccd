"""Asset keys, groups and job names, and the configuration that every job runs with."""

import re

import dagster as dg

from uats_pipeline.project.step import Stage, Step

# Events go to the run's page in the UI; on the console they would be a wall of text.
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
SOURCE, LIVE_TEST = "source", "live_test"


def asset_key(dataset: str, stage: str) -> dg.AssetKey:
    return dg.AssetKey([dataset, stage])


def group_name(dataset: str) -> str:
    name = _identifier(dataset)
    try:
        dg.GraphDefinition(name)
    except dg.DagsterInvalidDefinitionError:
        # Dagster reserves Python's keywords, and some words of its own.
        return f"{name}_dataset"
    return name


def job_name(dataset: str) -> str:
    return f"{group_name(dataset)}_job"


def mapping_key(step: Step) -> str:
    return _identifier(step.name)


def op_key(dataset: str, stage: Stage, step: Step) -> str:
    """What a run's events call the step."""
    mapping = f"[{mapping_key(step)}]" if step.kind.each else ""
    return f"{asset_key(dataset, stage.name).to_python_identifier()}.{step.kind.work.__name__}{mapping}"


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)
