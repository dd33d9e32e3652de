import django.db.models.deletion
import django.db.models.functions.comparison
from django.conf import settings
from django.db import migrations, models

import runner.models.fields
import runner.models.indexes
import runner.models.run
import runner.models.ticket


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "__first__"),
    ]

    operations = [
        migrations.CreateModel(
            name="Tenant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slug", models.TextField(unique=True)),
                ("retention_days", models.PositiveIntegerField(null=True)),
                ("backup_at", models.DateTimeField(null=True)),
                ("restored_at", models.DateTimeField(null=True)),
                ("released_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("graphs", runner.models.fields.JsonField()),
                ("upgrades", runner.models.fields.JsonField(default=list)),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.BigIntegerField()),
                ("at", models.DateTimeField()),
                ("actor", runner.models.fields.ProseField()),
                ("action", models.TextField()),
                ("run_id", models.UUIDField(null=True)),
                ("detail", runner.models.fields.JsonField()),
                ("content", runner.models.fields.JsonField(null=True)),
                ("content_digest", models.TextField(default="")),
                ("hash", models.TextField()),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runner.tenant",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["tenant", "at"], name="audit_by_time"),
                    models.Index(
                        condition=models.Q(("run_id__isnull", False)), fields=["run_id", "number"], name="audit_by_run"
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("tenant", "number"), name="audit_number_once")],
            },
        ),
        migrations.CreateModel(
            name="Role",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="roles",
                        to="runner.tenant",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("tenant", "name"), name="role_once")],
            },
        ),
        migrations.CreateModel(
            name="Switch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("target", models.TextField()),
                ("reason", runner.models.fields.ProseField()),
                ("set_by", runner.models.fields.ProseField()),
                ("set_at", models.DateTimeField()),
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
                "constraints": [models.UniqueConstraint(fields=("tenant", "target"), name="switch_once")],
            },
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("active", models.BooleanField(default=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="signoff_members",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("roles", models.ManyToManyField(related_name="members", to="runner.role")),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="members",
                        to="runner.tenant",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("tenant", "user"), name="member_once")],
            },
        ),
        migrations.CreateModel(
            name="Delegation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField()),
                (
                    "delegate",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="delegations_held", to="runner.member"
                    ),
                ),
                (
                    "principal",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="delegations_given",
                        to="runner.member",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("principal", models.F("delegate")), _negated=True),
                        name="delegation_to_another",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.UUIDField(default=runner.models.run.new_id, primary_key=True, serialize=False)),
                ("graph", models.TextField()),
                ("version", models.IntegerField()),
                ("upgraded_from", models.IntegerField(null=True)),
                ("sensitive_fields", runner.models.fields.JsonField(null=True)),
                ("key", models.TextField(null=True)),
                ("thread", models.TextField(null=True)),
                ("input_digest", models.TextField()),
                ("title", runner.models.fields.ProseField(default="")),
                ("order", models.TextField(null=True)),
                ("fork_of", models.UUIDField(null=True)),
                ("fork_step", models.IntegerField(null=True)),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("held", "Held"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                    ),
                ),
                ("stop_reason", runner.models.fields.ProseField(default="")),
                ("error", runner.models.fields.ProseField(default="")),
                ("held_by", models.TextField(default="")),
                ("step", models.IntegerField(default=0)),
                ("tokens", models.BigIntegerField(default=0)),
                ("cost", runner.models.fields.AmountField(default=0, places=6)),
                ("waived_tokens", models.BigIntegerField(default=0)),
                ("waived_cost", runner.models.fields.AmountField(default=0, places=6)),
                ("epoch", models.BigIntegerField(default=0)),
                ("lapses", models.SmallIntegerField(default=0)),
                ("backlog", models.BooleanField(default=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField()),
                ("moved_at", models.DateTimeField()),
                ("erased_at", models.DateTimeField(null=True)),
                (
                    "on_behalf_of",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runner.member",
                    ),
                ),
                (
                    "requester",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runner.member",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runner.tenant",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)),
                        fields=["status", "backlog", "due_at"],
                        name="run_due",
                    ),
                    models.Index(
                        condition=models.Q(("status", "held")), fields=["stop_reason", "graph"], name="run_held"
                    ),
                    models.Index(fields=["tenant", "id"], name="run_by_tenant"),
                    models.Index(fields=["requester", "id"], name="run_by_requester"),
                    models.Index(
                        condition=models.Q(("order__isnull", False)),
                        fields=["tenant", "order", "id"],
                        name="run_by_order",
                    ),
                    models.Index(fields=["tenant", "graph", "id"], name="run_by_graph"),
                    models.Index(fields=["tenant", "stop_reason", "id"], name="run_by_reason"),
                    models.Index(
                        fields=["tenant", "status", "id", "stop_reason", "fork_of", "graph", "version"],
                        name="run_by_status",
                    ),
                    models.Index(
                        condition=models.Q(("on_behalf_of__isnull", False)),
                        fields=["on_behalf_of"],
                        name="run_by_beneficiary",
                    ),
                    models.Index(
                        condition=models.Q(("due_at", None), ("erased_at", None)),
                        fields=["tenant", "moved_at"],
                        name="run_kept",
                    ),
                    models.Index(
                        condition=models.Q(("fork_of__isnull", False)), fields=["fork_of"], name="run_by_origin"
                    ),
                    models.Index(
                        condition=models.Q(("thread__isnull", False)),
                        fields=["tenant", "thread", "id"],
                        name="run_by_thread",
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("status__in", ["queued", "running"]), _negated=True),
                            ("due_at__isnull", False),
                            _connector="OR",
                        ),
                        name="run_moving_is_due",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("status__in", ["queued", "running"]), ("stop_reason", "")),
                            models.Q(
                                models.Q(("status__in", ["queued", "running"]), _negated=True),
                                models.Q(("stop_reason", ""), _negated=True),
                            ),
                            _connector="OR",
                        ),
                        name="run_stopped_says_why",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("key__isnull", False)),
                        fields=("key", "tenant", "graph"),
                        name="run_key_once",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(
                            ("status__in", ["queued", "running", "waiting", "held"]), ("thread__isnull", False)
                        ),
                        fields=("tenant", "thread"),
                        name="run_one_per_thread",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", runner.models.fields.ProseField()),
                ("message", runner.models.fields.ProseField()),
                ("for_signers", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField()),
                ("settled_at", models.DateTimeField(null=True)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="alerts", to="runner.run"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runner.tenant"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Call",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("step", models.PositiveIntegerField()),
                ("node", models.TextField()),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("observation", "Observation"),
                            ("effect", "Effect"),
                            ("approval", "Approval"),
                            ("question", "Question"),
                            ("timer", "Timer"),
                            ("signal", "Signal"),
                            ("clock", "Clock"),
                            ("branch", "Branch"),
                        ]
                    ),
                ),
                ("tool", models.TextField(default="")),
                ("source", models.TextField(default="")),
                ("digest", models.TextField(default="")),
                ("args", runner.models.fields.JsonField(null=True)),
                ("scope", runner.models.fields.ProseField(default="")),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("pending", "Pending"),
                            ("sending", "Sending"),
                            ("unknown", "Unknown"),
                            ("in_doubt", "In Doubt"),
                            ("done", "Done"),
                            ("refused", "Refused"),
                            ("failed", "Failed"),
                            ("not_approved", "Not Approved"),
                            ("cancelled", "Cancelled"),
                        ]
                    ),
                ),
                ("result", runner.models.fields.JsonField(null=True)),
                ("error", runner.models.fields.ProseField(default="")),
                ("tokens", models.BigIntegerField(default=0)),
                ("cost", runner.models.fields.AmountField(default=0, places=6)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("setbacks", models.PositiveIntegerField(default=0)),
                ("ended_run", models.BooleanField(default=False)),
                ("due_at", models.DateTimeField(null=True)),
                ("first_sent_at", models.DateTimeField(null=True)),
                ("resend_until", models.DateTimeField(null=True)),
                ("deadline", models.DateTimeField(null=True)),
                ("questioned_at", models.DateTimeField(null=True)),
                ("resolution", models.TextField(default="")),
                ("resolved_attempts", models.PositiveIntegerField(default=0)),
                ("resolution_comment", runner.models.fields.ProseField(default="")),
                ("created_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "resolved_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runner.member",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="calls",
                        to="runner.run",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runner.tenant",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["run", "step"], name="call_by_step"),
                    models.Index(
                        condition=models.Q(("scope", ""), _negated=True),
                        fields=["tenant", "tool", "scope"],
                        name="call_by_scope",
                    ),
                    models.Index(
                        condition=models.Q(
                            ("kind", "effect"),
                            models.Q(
                                ("status__in", ["pending", "sending", "unknown", "in_doubt"]),
                                ("ended_run", True),
                                _connector="OR",
                            ),
                        ),
                        fields=["tenant"],
                        name="call_unpaid",
                    ),
                    models.Index(condition=models.Q(("status", "in_doubt")), fields=["due_at"], name="call_in_doubt"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "step", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("step", models.IntegerField()),
                ("changes", runner.models.fields.JsonField()),
                ("snapshot", runner.models.fields.JsonField(null=True)),
                ("position", runner.models.fields.JsonField()),
                ("versions", runner.models.fields.JsonField()),
                ("created_at", models.DateTimeField()),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="checkpoints",
                        to="runner.run",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("snapshot__isnull", False)),
                        fields=["run", "step"],
                        name="checkpoint_snapshot",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.UUIDField(default=runner.models.run.new_id, primary_key=True, serialize=False)),
                ("epoch", models.BigIntegerField()),
                ("status", models.TextField()),
                ("stop_reason", runner.models.fields.ProseField()),
                ("created_at", models.DateTimeField()),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="events", to="runner.run"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="runner.tenant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TraceEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("step", models.IntegerField()),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("checkpoint", "Checkpoint"),
                            ("node", "Node"),
                            ("tool", "Tool"),
                            ("policy", "Policy"),
                            ("interrupt", "Interrupt"),
                            ("resume", "Resume"),
                            ("eval", "Eval"),
                            ("graph", "Graph"),
                        ]
                    ),
                ),
                ("name", runner.models.fields.ProseField()),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField()),
                ("detail", runner.models.fields.JsonField(default=dict)),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trace",
                        to="runner.run",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["run", "id"], name="trace_by_run")],
            },
        ),
        migrations.CreateModel(
            name="Vouched",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="vouched",
                        serialize=False,
                        to="runner.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Signal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("key", models.TextField(null=True)),
                ("payload", runner.models.fields.JsonField(null=True)),
                ("digest", models.TextField()),
                ("created_at", models.DateTimeField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="signals",
                        to="runner.run",
                    ),
                ),
                (
                    "taken_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="runner.call",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["run", "name", "id"], name="signal_by_run"),
                    models.Index(
                        condition=models.Q(("taken_by__isnull", False)), fields=["taken_by"], name="signal_by_call"
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("key__isnull", False)),
                        fields=("run", "name", "key"),
                        name="signal_key_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Ticket",
            fields=[
                ("id", models.UUIDField(default=runner.models.run.new_id, primary_key=True, serialize=False)),
                ("tool", models.TextField()),
                ("args", runner.models.fields.JsonField()),
                ("digest", models.TextField()),
                ("proposed_args", runner.models.fields.JsonField()),
                ("scope", runner.models.fields.ProseField(default="")),
                ("label", runner.models.fields.ProseField()),
                ("summary", runner.models.fields.ProseField(default="")),
                ("facts", runner.models.fields.JsonField(default=dict)),
                ("amount", runner.models.fields.AmountField(null=True, places=4)),
                ("currency", runner.models.fields.ProseField(default="")),
                ("customer", runner.models.fields.ProseField(default="")),
                ("order", runner.models.fields.ProseField(default="")),
                ("is_flagged", models.BooleanField(default=False)),
                ("search_text", runner.models.fields.ProseField(default="")),
                ("schema", runner.models.fields.JsonField(null=True)),
                ("answer", runner.models.fields.JsonField(null=True)),
                ("role", models.TextField()),
                ("signers", models.PositiveSmallIntegerField(default=1)),
                ("including", models.TextField(default="")),
                ("editable", runner.models.fields.JsonField(default=list)),
                ("valid_for", models.DurationField(null=True)),
                ("rule_version", runner.models.fields.ProseField(default="")),
                ("rule_reason", runner.models.fields.ProseField(default="")),
                ("escalate_to", models.TextField(default="")),
                ("escalate_from", models.TextField(default="")),
                ("escalate_at", models.DateTimeField(null=True)),
                ("escalated_at", models.DateTimeField(null=True)),
                ("is_referred", models.BooleanField(default=False)),
                ("reserved_for", models.TextField(default="")),
                ("claimed_until", models.DateTimeField(null=True)),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("open", "Open"),
                            ("approved", "Approved"),
                            ("rejected", "Rejected"),
                            ("changes_requested", "Changes Requested"),
                            ("answered", "Answered"),
                            ("expired", "Expired"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="open",
                    ),
                ),
                ("resume_token", models.TextField(default=runner.models.ticket.new_resume_token)),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                ("due_at", models.DateTimeField()),
                ("is_reminded", models.BooleanField(default=False)),
                ("decided_at", models.DateTimeField(null=True)),
                ("comment", runner.models.fields.ProseField(default="")),
                ("void", runner.models.fields.ProseField(default="")),
                (
                    "call",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tickets", to="runner.call"
                    ),
                ),
                (
                    "claimed_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runner.member",
                    ),
                ),
                (
                    "decided_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runner.member",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tickets", to="runner.run"
                    ),
                ),
                (
                    "spent_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="approvals",
                        to="runner.call",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runner.tenant",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("status", "open")),
                        fields=["tenant", "expires_at", "id"],
                        name="ticket_inbox",
                    ),
                    models.Index(
                        models.F("tenant"),
                        django.db.models.functions.comparison.Coalesce(
                            "amount", models.Value(0), output_field=runner.models.fields.AmountField(places=4)
                        ),
                        models.F("id"),
                        condition=models.Q(("status", "open")),
                        name="ticket_by_size",
                    ),
                    models.Index(
                        condition=models.Q(("status", "open")),
                        fields=[
                            "tenant",
                            "role",
                            "including",
                            "signers",
                            "escalate_from",
                            "escalate_to",
                            "is_referred",
                            "currency",
                            "amount",
                        ],
                        name="ticket_by_role",
                    ),
                    models.Index(
                        condition=models.Q(
                            ("status", "open"),
                            models.Q(
                                ("is_flagged", True),
                                ("signers__gt", 1),
                                ("including__gt", ""),
                                ("escalated_at__isnull", False),
                                _connector="OR",
                            ),
                        ),
                        fields=["tenant", "expires_at", "is_flagged", "signers", "including", "escalated_at"],
                        name="ticket_unusual",
                    ),
                    runner.models.indexes.SubstringIndex(
                        condition=models.Q(("status", "open")), fields=["search_text"], name="ticket_text"
                    ),
                    models.Index(condition=models.Q(("status", "open")), fields=["due_at"], name="ticket_due"),
                    models.Index(
                        condition=models.Q(("status", "open"), _negated=True),
                        fields=["tenant", "decided_at"],
                        name="ticket_decided",
                    ),
                    models.Index(
                        condition=models.Q(("spent_by", None), ("status", "approved"), ("void", "")),
                        fields=["tenant"],
                        name="ticket_unspent",
                    ),
                    models.Index(fields=["tenant", "id"], name="ticket_by_tenant"),
                    models.Index(
                        condition=models.Q(("scope", ""), _negated=True),
                        fields=["tenant", "tool", "scope"],
                        name="ticket_by_scope",
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("spent_by__isnull", True), ("status", "approved"), _connector="OR"),
                        name="ticket_spent_was_approved",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("status", "approved"), _negated=True),
                            ("decided_by__isnull", False),
                            _connector="OR",
                        ),
                        name="ticket_approved_by_someone",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("status", "open")), fields=("call",), name="ticket_one_open"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("opened", "Opened"),
                            ("expiring", "Expiring"),
                            ("escalated", "Escalated"),
                            ("alert", "Alert"),
                        ]
                    ),
                ),
                ("created_at", models.DateTimeField()),
                ("is_taken", models.BooleanField(default=False)),
                (
                    "alert",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to="runner.alert",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="runner.tenant",
                    ),
                ),
                (
                    "ticket",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to="runner.ticket",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Signature",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("persons", runner.models.fields.JsonField()),
                ("decision", models.TextField()),
                ("roles", runner.models.fields.JsonField()),
                ("args", runner.models.fields.JsonField()),
                ("label", runner.models.fields.ProseField()),
                ("comment", runner.models.fields.ProseField(default="")),
                ("void", runner.models.fields.ProseField(default="")),
                ("created_at", models.DateTimeField()),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runner.member"
                    ),
                ),
                (
                    "principal",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runner.member"
                    ),
                ),
                (
                    "ticket",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="signatures", to="runner.ticket"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("decision", "approve"), ("void", "")),
                        fields=("ticket", "member"),
                        name="signature_once",
                    )
                ],
            },
        ),
    ]
