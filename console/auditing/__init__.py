"""The audit log, erasure and retention, as an admin sees them."""
