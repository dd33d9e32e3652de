import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runner", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Limits",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("currency", models.TextField()),
                ("version", models.PositiveIntegerField()),
                ("two_signers_from", models.BigIntegerField()),
                ("window_days", models.PositiveIntegerField()),
                ("unsigned_below", models.BigIntegerField(null=True)),
                ("set_at", models.DateTimeField(auto_now_add=True)),
                (
                    "set_by",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runner.member",
                    ),
                ),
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
                "constraints": [models.UniqueConstraint(fields=("tenant", "currency", "version"), name="limits_once")],
            },
        ),
        migrations.CreateModel(
            name="Order",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.TextField()),
                ("customer", models.TextField()),
                ("email", models.TextField(default="")),
                ("paid_at", models.DateTimeField()),
                ("units", models.BigIntegerField()),
                ("currency", models.TextField()),
                ("payment_id", models.TextField(default="")),
                ("units_refunded_elsewhere", models.BigIntegerField(default=0)),
                ("lost_refunds", models.JSONField(default=dict)),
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
                "constraints": [models.UniqueConstraint(fields=("tenant", "number"), name="order_once")],
            },
        ),
        migrations.CreateModel(
            name="ProviderChoice",
            fields=[
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="runner.tenant",
                    ),
                ),
                ("name", models.TextField()),
                ("key_env", models.TextField(default="")),
                ("webhook_secret_env", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Settlement",
            fields=[
                ("run_id", models.UUIDField(primary_key=True, serialize=False)),
                ("provider", models.TextField()),
                ("reference", models.TextField()),
                ("status", models.TextField()),
                ("failure", models.TextField(default="")),
                ("is_test_money", models.BooleanField()),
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
                "indexes": [models.Index(fields=["tenant", "reference"], name="settlement_by_reference")],
            },
        ),
        migrations.CreateModel(
            name="Reading",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "order",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="readings",
                        to="refund.order",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runner.run"),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("order", "run"), name="reading_once")],
            },
        ),
        migrations.CreateModel(
            name="SandboxRefund",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField(unique=True)),
                ("reference", models.TextField(unique=True)),
                ("units", models.BigIntegerField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "order",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="sandbox_refunds", to="refund.order"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("units__gt", 0)), name="sandbox_refund_positive")
                ],
            },
        ),
    ]
