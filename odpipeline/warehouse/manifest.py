"""The record that a stored partition keeps of itself: what it was made from, and what it consists of."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from pydantic import BaseModel


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


class Inputs(BaseModel):
    """Everything that a partition's contents depend on."""

    code: str
    versions: dict[str, str] = {}
    settings: dict[str, Any] = {}
    files: dict[str, str] = {}
    upstream: dict[str, str] = {}
    consulted: dict[str, str] = {}
    """Results that are used if they exist, such as last month's. A change in them asks for a rerun, but is no mix."""

    def flat(self) -> dict[str, str]:
        return {f"{kind} {name}": value for kind, name, value in self.entries()}

    def entries(self) -> Iterator[tuple[str, str, str]]:
        """(kind, name, value) for every input."""
        yield "code", "revision", self.code
        yield from (("code", name, version) for name, version in self.versions.items())
        yield from (("setting", key, json.dumps(value, ensure_ascii=False)) for key, value in self.settings.items())
        for kind, versions in (("file", self.files), ("upstream", self.upstream), ("consulted", self.consulted)):
            yield from ((kind, name, version) for name, version in versions.items())


class StoredFile(BaseModel):
    name: str
    size: int
    digest: str
    table: str | None = None
    """None for a deliverable, such as a report, which is also copied to data/<name>."""
    rows: int = 0


class CheckResult(BaseModel):
    passed: bool
    description: str


class Manifest(BaseModel):
    step: str
    folder: str
    version: str
    inputs: Inputs
    files: list[StoredFile]
    facts: dict[str, Any]
    previews: dict[str, str]
    """Markdown for the Dagster UI."""
    findings: dict[str, CheckResult]
    remarks: dict[str, dict[str, Any]]
    """Facts about other steps, by step."""
    overrides: dict[str, Any]
    """Those of the trial that computed it."""
    days: dict[str, float] = {}
    """The most that it has held on each local day, if its step protects its days."""
    release: str
    run_id: str
    computed_at: datetime

    @property
    def deliverables(self) -> list[StoredFile]:
        return [file for file in self.files if file.table is None]

    @property
    def tables(self) -> set[str]:
        return {file.table for file in self.files if file.table}

    def rows(self, table: str) -> int:
        return sum(file.rows for file in self.files if file.table == table)


def ancestry(manifests: Mapping[str, Manifest], steps: list[str]) -> dict[str, Manifest]:
    """These steps' manifests and those of everything upstream, sources first."""
    found: dict[str, Manifest] = {}

    def visit(step: str) -> None:
        if step not in found:
            for upstream in (name for name in manifests[step].inputs.upstream if name in manifests):
                visit(upstream)
            found[step] = manifests[step]

    for step in steps:
        visit(step)
    return found


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """In words, how two sets of inputs keyed "kind name" differ."""
    changes = []
    for key in dict.fromkeys([*after, *before]):
        if key not in before or key not in after:
            changes.append(f"{key} {'is new' if key in after else 'is gone'}")
        elif before[key] != after[key]:
            is_fingerprint = key.startswith(("file ", "upstream ", "consulted "))
            changes.append(f"{key} changed" if is_fingerprint else f"{key}: {before[key]} -> {after[key]}")
    return changes
