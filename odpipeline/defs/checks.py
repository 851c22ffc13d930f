"""The asset checks: what validation found, and each step's own checks."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import dagster as dg

from odpipeline.defs.metadata import trial_words
from odpipeline.defs.project import Project
from odpipeline.engine.step import Step
from odpipeline.warehouse.manifest import Manifest
from odpipeline.warehouse.validation import CheckFailedError

_NOT_RECORDED = "An earlier release stored this result, and kept no record of this check."


def _schema_check(asset: str) -> str:
    """One check covers all of a step's tables, because every check adds events, and so time, to every run."""
    return f"{asset}_schema"


def specs(project: Project, step: Step) -> list[dg.AssetCheckSpec]:
    tables = ", ".join(table.name for table in step.tables)
    schema = {_schema_check(step.name): f"The rows of {tables} meet their Pandera schemas."} if tables else {}
    described = schema | {check.name: check.description for check in step.checks}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)
        return [
            dg.AssetCheckSpec(name, asset=project.key(step.name), description=words, partitions_def=project.months)
            for name, words in described.items()
        ]


def keys(project: Project, assets: Iterable[str]) -> list[dg.AssetCheckKey]:
    """The checks of a run of these assets. That of `published` looks at every month, so it is left to its sensor."""
    return [spec.key for name in assets if name in project.steps for spec in specs(project, project.steps[name])]


def results(step: Step, manifest: Manifest) -> list[dg.AssetCheckResult]:
    found, trial = manifest.findings, _trial_prefix(manifest.overrides)
    checked = " ".join(
        f"{table.name}: {found[table.schema_check].description}" for table in step.tables if table.schema_check in found
    )
    schema = dg.AssetCheckResult(
        check_name=_schema_check(step.name),
        passed=all(found[table.schema_check].passed for table in step.tables if table.schema_check in found),
        description=trial + (checked or _NOT_RECORDED),
        metadata={table.name: manifest.rows(table.name) for table in step.tables},
    )
    own = [
        dg.AssetCheckResult(
            check_name=check.name,
            passed=check.name not in found or found[check.name].passed,
            description=trial + (found[check.name].description if check.name in found else _NOT_RECORDED),
            severity=dg.AssetCheckSeverity.WARN if check.warns else dg.AssetCheckSeverity.ERROR,
        )
        for check in step.checks
    ]
    return [schema, *own] if step.tables else own


def failure(step: Step, error: CheckFailedError, trial: Mapping[str, Any]) -> dg.AssetCheckResult:
    """A check that stopped its step before anything was stored."""
    name = error.check if error.check in [check.name for check in step.checks] else _schema_check(step.name)
    return dg.AssetCheckResult(check_name=name, passed=False, description=_trial_prefix(trial) + str(error))


def _trial_prefix(trial: Mapping[str, Any]) -> str:
    return f"In a trial of {trial_words(trial)}: " if trial else ""
