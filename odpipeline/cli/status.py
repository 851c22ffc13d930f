"""Prints the state of every month."""

import json

from odpipeline.cli.console import out, print_table
from odpipeline.engine.status import statuses
from odpipeline.engine.workspace import Workspace


def print_status(workspace: Workspace, *, as_json: bool) -> bool:
    """Whether every month is current."""
    with workspace.read_only() as view:
        months = statuses(view)
    rows = [{name: getattr(status, name) for name in ("month", "state", "reasons", "trial")} for status in months]
    if as_json:
        out.print(json.dumps(rows, indent=2))
    else:
        trial = "a trial is stored beside it: {}".format
        lines = [(s.month, s.state, "; ".join([*s.reasons, *([trial(s.trial)] if s.trial else [])])) for s in months]
        print_table(["month", "state", "reasons"], lines)
    return bool(months) and all(status.state == "current" for status in months)
