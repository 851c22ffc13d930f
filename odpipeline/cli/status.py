"""Prints the state of every month."""

import json

from odpipeline.cli.console import err, out, print_table, printable
from odpipeline.engine import raw_rows
from odpipeline.engine.status import MonthStatus, statuses
from odpipeline.engine.workspace import Workspace

_MOST_REASONS = 5


def print_status(workspace: Workspace, *, as_json: bool) -> bool:
    """Whether every month is current."""
    with workspace.read_only() as view:
        months = statuses(view)
        if as_json:
            rows = [{name: getattr(one, name) for name in ("month", "state", "reasons", "trial")} for one in months]
            out.out(json.dumps(rows, indent=2))
        elif months:
            print_table(["month", "state", "reasons"], [(one.month, one.state, _in_words(one)) for one in months])
            for notice in raw_rows.notices(view):
                err.print(printable(notice), style="yellow")
        else:
            out.print(printable(f"There is no month yet: {raw_rows.no_rows_explained(view)}"))
    return bool(months) and all(status.state == "current" for status in months)


def _in_words(status: MonthStatus) -> str:
    lines, more = status.reasons[:_MOST_REASONS], len(status.reasons) - _MOST_REASONS
    if more > 0:
        lines.append(f"and {more:,} more, which --json lists")
    if status.trial:
        lines.append(f"A trial is stored beside it: {json.dumps(status.trial, ensure_ascii=False)}")
    return "\n".join(lines)
