"""Everything that the catalogue presents, whether or not a workspace has rows for it."""

from odpipeline.warehouse.table import Table
from odpipeline.warehouse.tables import enrichment, evidence, mobility, patterns, profiles, roads, studies

_MODULES = (mobility, roads, enrichment, evidence, studies, profiles, patterns)
_BY_NAME: dict[str, Table] = {}
for _table in (value for module in _MODULES for value in vars(module).values() if isinstance(value, Table)):
    _BY_NAME.setdefault(_table.name, _table)

STORED_TABLES = list(_BY_NAME.values())
"""Of a table that comes in several forms, the first."""

VIEWS = {"decisions": evidence.DECISIONS_VIEW}
