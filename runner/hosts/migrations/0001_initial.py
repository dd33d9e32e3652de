import django.db.models.deletion
from django.db import migrations, models

import runner.models.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runner", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="LangGraphCheckpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("thread", models.TextField()),
                ("namespace", models.TextField()),
                ("format", models.TextField()),
                ("data", models.BinaryField()),
                ("checkpoint_id", models.TextField()),
                ("parent_id", models.TextField(default="")),
                ("metadata", runner.models.fields.JsonField()),
                ("is_inherited", models.BooleanField(default=False)),
                (
                    "run",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runner.run"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["thread", "namespace", "id"], name="langgraph_checkpoint_latest")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("thread", "namespace", "checkpoint_id"), name="langgraph_checkpoint_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="LangGraphValue",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("thread", models.TextField()),
                ("namespace", models.TextField()),
                ("format", models.TextField()),
                ("data", models.BinaryField()),
                ("version", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runner.run"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("thread", "namespace", "version"), name="langgraph_value_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="LangGraphWrite",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("thread", models.TextField()),
                ("namespace", models.TextField()),
                ("format", models.TextField()),
                ("data", models.BinaryField()),
                ("checkpoint_id", models.TextField()),
                ("task_id", models.TextField()),
                ("task_path", models.TextField()),
                ("slot", models.IntegerField()),
                ("channel", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runner.run"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("thread", "namespace", "checkpoint_id", "task_id", "slot"), name="langgraph_write_once"
                    )
                ],
            },
        ),
    ]
