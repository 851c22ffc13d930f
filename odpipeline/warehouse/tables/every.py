"""Everything that the catalogue presents, whether or not a workspace has rows for it."""

from odpipeline.warehouse.table import Table
from odpipeline.warehouse.tables import enrichment, evidence, mobility, profiles, studies

STORED_TABLES = [
    table
    for module in (mobility, enrichment, evidence, studies, profiles)
    for table in vars(module).values()
    if isinstance(table, Table)
]

VIEWS = {"decisions": evidence.DECISIONS_VIEW}
