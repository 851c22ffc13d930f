from contextlib import contextmanager

import polars as pl
import pytest

from odpipeline.engine import raw_rows
from odpipeline.sources.staging import staged_sample
from odpipeline.steps.graph import open_workspace


class Raw:
    """A workspace's raw files, read as far as the staged rows, which is quicker than running its steps."""

    def __init__(self, city):
        self.city = city

    def given(self, files, source="", **settings):
        for name, content in files.items():
            self.city.write(f"data/raw/{name}", content)
        self.city.configure(source, **{"timezone": "UTC"} | settings)
        return self

    @contextmanager
    def workspace(self):
        workspace = open_workspace(self.city.root)
        with workspace.scratch:
            yield workspace

    def rows(self, *columns, month="2025-05"):
        """The rows of the month's files. Times are given as text, in UTC."""
        with self.workspace() as workspace:
            parts = [part for parts in raw_rows.staged_parts(workspace, workspace.month(month)) for part in parts]
            rows = pl.concat(staged_sample(part).select(columns) for part in parts)
        return rows.with_columns(pl.col(pl.Datetime("us", "UTC")).dt.strftime("%m-%d %H:%M:%S")).rows()

    def contents(self, month="2025-05"):
        with self.workspace() as workspace:
            first, *others = (file.months[month] for file in workspace.raw_index.files() if month in file.months)
        return sum(others, first)

    def months(self):
        with self.workspace() as workspace:
            return [month.key for month in raw_rows.months_with_data(workspace)]

    def notices(self):
        with self.workspace() as workspace:
            return " ".join(raw_rows.notices(workspace))

    def refusal(self, month="2025-05"):
        with pytest.raises(raw_rows.PipelineError) as refused:
            self.rows("time", month=month)
        return str(refused.value)


@pytest.fixture
def raw(city):
    return Raw(city)
