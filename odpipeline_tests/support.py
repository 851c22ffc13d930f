"""Drives a workspace as a user would: through its files, its commands and its catalogue."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import duckdb
import pytest
from typer.testing import CliRunner

from odpipeline.cli.app import app
from odpipeline.engine.execution import execute
from odpipeline.engine.publishing import publish
from odpipeline.engine.selection import monthly, needed_for
from odpipeline.engine.staleness import MonthState
from odpipeline.engine.status import statuses
from odpipeline.engine.workspace import WORKSPACE_VARIABLE
from odpipeline.feedback.errors import PipelineError
from odpipeline.steps.graph import open_workspace

CHECKOUT = Path(__file__).parents[1]
SHARED_DATA = CHECKOUT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the real data is not beside the checkout")
COMMAND = [sys.executable, "-m", "odpipeline"]


class Finished(NamedTuple):
    code: int
    output: str


class City:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def configure(self, source="", rest="", timezone="Europe/Madrid", first_month="2025-05", path="data/raw"):
        head = f'timezone = "{timezone}"\nfirst_month = "{first_month}"\n[source]\npath = "{path}"\n'
        self.write("odpipeline.toml", f"{head}{source}\n{rest}\n")
        return self

    def add_settings(self, text):
        with (self.root / "odpipeline.toml").open("a", encoding="utf-8") as file:
            file.write(f"\n{text}\n")

    def edit(self, name, old, new):
        text = (self.root / name).read_text(encoding="utf-8")
        assert old in text
        self.write(name, text.replace(old, new))

    def use_example(self, name):
        shutil.copy(CHECKOUT / "examples" / name / "odpipeline.toml", self.root)
        (self.root / "input").symlink_to(SHARED_DATA / name)
        return self

    def plan(self, until=None, month=None):
        workspace = open_workspace(self.root)
        steps = workspace.steps
        with workspace.scratch:
            state = MonthState(workspace, workspace.month(month or workspace.settings.first_month))
            return state.plan(needed_for(steps, [until] if until else monthly(steps)))

    def compute(self, until=None, month=None):
        """Brings a month up to date without Dagster, which is quicker. Returns the steps that were recomputed."""
        return self.materialise(*self.plan(until, month), month=month, keep_fresh=True)

    def materialise(self, *names, month=None, overrides=None, keep_fresh=False):
        workspace = open_workspace(self.root, overrides)
        chosen = workspace.month(month or workspace.settings.first_month)
        with workspace.scratch:
            try:
                outcomes = {name: execute(workspace, chosen, name, "a-run", keep_fresh=keep_fresh) for name in names}
            except PipelineError:
                publish(workspace, chosen, finished=False)
                raise
            publish(workspace, chosen)
        return [name for name, outcome in outcomes.items() if not outcome.kept]

    def refusal(self, until=None, month=None):
        with pytest.raises(PipelineError) as refused:
            self.compute(until, month)
        return str(refused.value)

    def statuses(self):
        with open_workspace(self.root).read_only() as workspace:
            return {status.month: status for status in statuses(workspace)}

    def facts(self, step, month=None):
        workspace = open_workspace(self.root)
        return workspace.store(workspace.month(month or workspace.settings.first_month)).manifest(step).facts

    def cli(self, *arguments, typed=None):
        """A command, in this process."""
        with (
            mock.patch.dict(os.environ, {WORKSPACE_VARIABLE: str(self.root)}),
            mock.patch.object(Path, "cwd", lambda: self.root),
        ):
            result = CliRunner().invoke(app, arguments, input=typed)
        if isinstance(result.exception, PipelineError):
            return Finished(1, f"{result.output}Error: {result.exception}")
        if result.exception and not isinstance(result.exception, SystemExit):
            raise result.exception
        return Finished(result.exit_code, result.output)

    def start(self, *arguments, **options):
        """A command, in a process of its own."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([*COMMAND, *arguments], cwd=self.root, **streams | options)

    def shell(self, *arguments, **options):
        process = self.start(*arguments, **options)
        output, _ = process.communicate(timeout=300)
        return Finished(process.returncode, output)

    def frame(self, query):
        with duckdb.connect(self.root / "data" / "catalog.duckdb", read_only=True) as catalogue:
            catalogue.execute("SET TimeZone = 'UTC'")
            return catalogue.sql(query).pl()

    def sql(self, query):
        return self.frame(query).rows()

    def one(self, query):
        return self.frame(query).item()

    def dropped(self):
        return dict(self.sql("SELECT reason, sum(rows)::INT FROM dropped GROUP BY ALL"))


def released_workspace(folder, kind):
    """A workspace of `kind` that the first release wrote."""
    with tarfile.open(Path(__file__).parent / "engine" / "format_1" / f"{kind}.tar.xz") as archive:
        archive.extractall(folder)
    return City(folder)
