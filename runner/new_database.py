"""A quick start on a new SQLite file, where replaying every migration takes longer than all the rest."""

from django.apps import apps
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

# These packages' migrations put no row in an empty database. Any other's might.
KNOWN = ("runner", "console", "django", "allauth", "axes")


def create() -> bool:
    """Make the known packages' tables from their models, and record their migrations as applied.

    False if there are migrations left to run: all of them, or other apps'.
    """
    if connection.vendor != "sqlite" or connection.introspection.table_names():
        return False
    loader, recorder = MigrationLoader(None), MigrationRecorder(connection)
    known = {config.label for config in apps.get_app_configs() if config.name.partition(".")[0] in KNOWN}
    made = [key for key in loader.disk_migrations if key[0] in known]
    ours = [node for node in loader.graph.leaf_nodes() if node[0] in known]
    if any(app not in known for node in ours for app, _ in loader.graph.forwards_plan(node)):
        return False  # as with another app's `run_before`, or its own model for users
    with connection.schema_editor() as editor:  # one transaction
        editor.create_model(recorder.Migration)
        for model in apps.get_models():
            if model._meta.app_label in known and model._meta.can_migrate(connection):
                editor.create_model(model)
        recorder.migration_qs.bulk_create(recorder.Migration(app=app, name=name) for app, name in made)
    return len(made) == len(loader.disk_migrations)
