from typing import Any

from django.contrib.postgres.indexes import GinIndex
from django.db import models

# pg_trgm is trusted: it needs no superuser, only the right to create things in this database.
_WITH_TRIGRAMS = """DO $$ BEGIN
    CREATE EXTENSION IF NOT EXISTS pg_trgm;
    {index};
EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_file OR undefined_object THEN
    RAISE WARNING 'Searches will read every row, since pg_trgm cannot be used: %', SQLERRM;
END $$"""


class SubstringIndex(models.Index):
    """Answers `contains` on PostgreSQL with pg_trgm. Anywhere else there is no index, and the answers are the same."""

    def create_sql(self, model: type[models.Model], schema_editor: Any, using: str = "", **kwargs: Any) -> Any:
        if schema_editor.connection.vendor != "postgresql":
            return "SELECT 1"
        # New entries wait in a list that every search reads whole. By default it grows to 4,096 kB.
        options: dict[str, Any] = {"opclasses": ["gin_trgm_ops"], "gin_pending_list_limit": 256}
        trigrams = GinIndex(name=self.name, fields=self.fields, condition=self.condition, **options)
        return _WITH_TRIGRAMS.format(index=trigrams.create_sql(model, schema_editor))

    def remove_sql(self, model: type[models.Model], schema_editor: Any, **kwargs: Any) -> Any:
        return f"DROP INDEX IF EXISTS {schema_editor.quote_name(self.name)}"
