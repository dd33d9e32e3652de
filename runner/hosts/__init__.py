"""Agents that were written for other frameworks, run as they are. Each host needs its optional extra."""
