"""Starts the Dagster UI and daemon for a workspace."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from odpipeline.defs.instance import close_dead_runs, open_instance
from odpipeline.engine.workspace import WORKSPACE_VARIABLE, Workspace


def serve(workspace: Workspace, port: int) -> NoReturn:
    """Becomes `dagster dev`. It has no login, so it listens on loopback only."""
    with open_instance(workspace) as instance:
        close_dead_runs(instance, workspace)
    environment = os.environ | {
        "DAGSTER_HOME": str(workspace.dagster_home),
        WORKSPACE_VARIABLE: str(workspace.root),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
    }
    arguments = ["dev", "--host", "127.0.0.1", "--port", str(port), "--module-name", "odpipeline.defs.definitions"]
    os.execve(sys.executable, [sys.executable, "-m", "dagster", *arguments], environment)
