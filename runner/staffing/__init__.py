"""Changing who is in a tenant and what they may do. Every change is written to the audit log."""

from runner.staffing.members import COMMAND_LINE, Actor, add, change_roles, create_role, managing, remove, turn

__all__ = ["COMMAND_LINE", "Actor", "add", "change_roles", "create_role", "managing", "remove", "turn"]
