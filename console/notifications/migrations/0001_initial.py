import django.db.models.deletion
from django.db import migrations, models

import runner.models.fields
import runner.models.run


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runner", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Letter",
            fields=[
                ("id", models.UUIDField(default=runner.models.run.new_id, primary_key=True, serialize=False)),
                ("is_chat", models.BooleanField(default=False)),
                ("address", models.TextField()),
                ("subject", runner.models.fields.ProseField()),
                ("body", runner.models.fields.ProseField()),
                ("created_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("sent_at", models.DateTimeField(null=True)),
                ("error", runner.models.fields.ProseField(default="")),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="runner.tenant",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="letter_due"),
                    models.Index(fields=["tenant", "created_at"], name="letter_by_tenant"),
                ],
            },
        ),
    ]
