import uuid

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
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", runner.models.fields.ProseField(default="")),
                ("digest", models.TextField(unique=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "issued_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="runner.member",
                    ),
                ),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tokens", to="runner.member"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("graph", models.TextField()),
                ("name", runner.models.fields.ProseField()),
                ("size", models.PositiveIntegerField()),
                (
                    "stage",
                    models.TextField(
                        choices=[
                            ("reading", "Reading"),
                            ("preview", "Preview"),
                            ("starting", "Starting"),
                            ("stopped", "Stopped"),
                            ("done", "Done"),
                        ],
                        default="reading",
                    ),
                ),
                ("choices", runner.models.fields.JsonField(default=dict)),
                ("reading", models.PositiveIntegerField(default=0)),
                ("reading_until", models.DateTimeField(null=True)),
                ("activity", models.TextField(default="")),
                ("preview", runner.models.fields.JsonField(null=True)),
                ("bad", runner.models.fields.JsonField(default=list)),
                ("error", runner.models.fields.ProseField(default="")),
                ("rows", models.PositiveIntegerField(default=0)),
                ("passed", models.PositiveIntegerField(default=0)),
                ("started", models.PositiveIntegerField(default=0)),
                ("repeated", models.PositiveIntegerField(default=0)),
                ("created_at", models.DateTimeField()),
                ("moved_at", models.DateTimeField()),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="uploads", to="runner.member"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UploadPart",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "upload_id", "reading", "offset", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("reading", models.PositiveIntegerField()),
                ("offset", models.PositiveIntegerField()),
                ("data", models.BinaryField()),
                (
                    "upload",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="parts",
                        to="console.upload",
                    ),
                ),
            ],
        ),
    ]
