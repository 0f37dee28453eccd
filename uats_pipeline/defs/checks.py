"""Blocking checks. They run before a table is stored, so no later run can read one that failed."""

from collections.abc import Generator

import dagster as dg

from uats_pipeline.checks import Check, require

Outcome = Generator[dg.AssetCheckResult | dg.MaterializeResult, None, None]


def gate(checks: list[Check]) -> Generator[dg.AssetCheckResult, None, list[dg.AssetCheckResult]]:
    """Report the checks and end the step if any failed. Otherwise return them, for the materialization."""
    results = [
        dg.AssetCheckResult(
            check_name=check.name,
            passed=check.passed,
            metadata={"result": dg.MetadataValue.text(check.message)},
        )
        for check in checks
    ]
    if not all(check.passed for check in checks):
        yield from results
    require(checks)
    return results
