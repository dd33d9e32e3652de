"""What people did: a log for each tenant, in which every entry's hash covers all those before it."""

from runner.audit.chain import Head, head, record

__all__ = ["Head", "head", "record"]
