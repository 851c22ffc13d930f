"""The asset checks: what validation found, each step's own checks, and whether a month is up to date."""

from typing import Any

import dagster as dg

from odpipeline.defs.metadata import trial_words, why
from odpipeline.defs.project import PUBLISHED, Project
from odpipeline.engine.context import CheckFailedError
from odpipeline.engine.status import MonthStatus
from odpipeline.engine.step import Step
from odpipeline.warehouse.manifest import Manifest

UP_TO_DATE = "up_to_date"
_NOT_RECORDED = "An earlier release stored this result, and kept no record of this check."


def _schema_check(asset: str) -> str:
    """One check covers all of a step's tables, because every check adds events, and so time, to every run."""
    return f"{asset}_schema"


def specs(project: Project, step: Step) -> list[dg.AssetCheckSpec]:
    tables = ", ".join(table.name for table in step.tables)
    schema = {_schema_check(step.name): f"The rows of {tables} meet their Pandera schemas."} if tables else {}
    described = schema | {check.name: check.description for check in step.checks}
    return [project.check_spec(step.name, name, description) for name, description in described.items()]


def results(step: Step, manifest: Manifest) -> list[dg.AssetCheckResult]:
    found = manifest.findings
    schemas = {table.name: found[table.schema_check] for table in step.tables if table.schema_check in found}
    schema = dg.AssetCheckResult(
        check_name=_schema_check(step.name),
        passed=all(finding.passed for finding in schemas.values()),
        description=" ".join(f"{name}: {finding.description}" for name, finding in schemas.items()) or _NOT_RECORDED,
        metadata={table.name: manifest.rows(table.name) for table in step.tables},
    )
    own = [
        dg.AssetCheckResult(
            check_name=check.name,
            passed=check.name not in found or found[check.name].passed,
            description=found[check.name].description if check.name in found else _NOT_RECORDED,
            severity=dg.AssetCheckSeverity.WARN if check.warns else dg.AssetCheckSeverity.ERROR,
        )
        for check in step.checks
    ]
    return [schema, *own] if step.tables else own


def failure(asset: dg.AssetKey, month: str, error: CheckFailedError) -> dg.AssetCheckEvaluation:
    """A check that stopped its step before anything was stored."""
    name = _schema_check(asset.path[-1]) if error.check.endswith("_schema") else error.check
    return dg.AssetCheckEvaluation(asset, name, passed=False, description=str(error), partition=month)


def up_to_date_spec(project: Project) -> dg.AssetCheckSpec:
    return project.check_spec(PUBLISHED, UP_TO_DATE, "The month is current, as `odpipeline status` would say.")


def up_to_date(status: MonthStatus) -> dict[str, Any]:
    """The outcome of that check, for a run's result or a sensor's evaluation."""
    reasons = f": {why(status)}" if status.reasons else "."
    trial = f" A trial is stored beside it: {trial_words(status.trial)}." if status.trial else ""
    return {
        "check_name": UP_TO_DATE,
        "passed": status.state == "current",
        "severity": dg.AssetCheckSeverity.ERROR if status.state == "failed" else dg.AssetCheckSeverity.WARN,
        "description": f"{status.month} is {status.state}{reasons}{trial}",
        "metadata": {"state": status.state, "assets_to_run": ", ".join(status.stale) or "none"},
    }
