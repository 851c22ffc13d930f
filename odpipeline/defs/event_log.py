"""Dagster's SQLite event log, with its databases kept open for the length of a command.

Dagster opens a database and compiles its SQL anew for every event, which is most of the time that a small step takes.
The files are the same either way, so the UI reads them with Dagster's own class.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from threading import Lock

import dagster as dg
import sqlalchemy
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS

type Transaction = AbstractContextManager[sqlalchemy.Connection]


def instance_at(home: Path) -> dg.DagsterInstance:
    """Any other storage that dagster.yaml names is left as it is."""
    ref = InstanceRef.from_dir(str(home))
    if (events := ref.event_storage_data) and events.class_name == SqliteEventLogStorage.__name__:
        ours = events._replace(module_name=__name__, class_name=OpenEventLog.__name__)
        ref = ref._replace(storage_data=None, event_storage_data=ours)
    return dg.DagsterInstance.from_ref(ref)


class OpenEventLog(SqliteEventLogStorage):
    def __init__(self, base_dir: str) -> None:
        self._engines: dict[str, sqlalchemy.Engine] = {}
        self._opening = Lock()
        super().__init__(base_dir)

    @classmethod
    def from_config_value(cls, inst_data: object, config_value: dict[str, str]) -> OpenEventLog:  # type: ignore[override]
        return cls(**config_value)

    def index_connection(self) -> Transaction:
        return self._transaction(INDEX_SHARD_NAME, super().index_connection)

    def run_connection(self, run_id: str | None = None) -> Transaction:
        assert run_id
        return self._transaction(run_id, partial(super().run_connection, run_id))

    def has_table(self, table_name: str) -> bool:
        with self.index_connection() as connection:
            return sqlalchemy.inspect(connection).has_table(table_name)

    def store_event(self, event: dg.EventLogEntry) -> None:
        super().store_event(event)
        # The UI follows a run by watching this file, while SQLite writes to the log beside it.
        os.utime(self.path_for_shard(event.run_id))

    def dispose(self) -> None:
        self._close(self._engines)
        super().dispose()

    def _transaction(self, shard: str, as_dagster_does: Callable[[], Transaction]) -> Transaction:
        with self._opening:
            if shard not in self._engines:
                # Each run has a database, and a command may make hundreds of runs.
                self._close(self._engines.keys() - {INDEX_SHARD_NAME})
                with as_dagster_does():  # This makes the tables.
                    self._engines[shard] = sqlalchemy.create_engine(
                        self.conn_string_for_shard(shard), connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS}
                    )
            return self._engines[shard].begin()

    def _close(self, shards: Iterable[str]) -> None:
        for shard in list(shards):
            self._engines.pop(shard).dispose()
