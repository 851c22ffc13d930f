"""Starts the Dagster UI and daemon for a workspace, with the server of its reports."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from odpipeline.defs import file_server
from odpipeline.defs.instance import close_dead_runs, open_instance
from odpipeline.engine.workspace import WORKSPACE_VARIABLE, Workspace


def start_ui(workspace: Workspace, port: int) -> NoReturn:
    """Becomes `dagster dev`. It has no login, so it listens on loopback only."""
    with open_instance(workspace) as instance:
        close_dead_runs(instance, workspace)
    theirs, ours = os.pipe()
    os.set_inheritable(ours, True)
    subprocess.Popen([sys.executable, "-m", file_server.__name__, workspace.data], stdin=theirs, process_group=0)
    environment = os.environ | {
        "DAGSTER_HOME": str(workspace.dagster_home),
        WORKSPACE_VARIABLE: str(workspace.root),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
    }
    options = ["--host", file_server.HOST, "--port", str(port), "--module-name", "odpipeline.defs.definitions"]
    # Its advice to use `dg dev` is for those who typed the command.
    python = [sys.executable, "-W", "ignore:Function `dev_command` is superseded"]
    os.execve(sys.executable, [*python, "-m", "dagster", "dev", *options], environment)
