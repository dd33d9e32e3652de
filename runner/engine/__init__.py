"""Executing runs."""

from runner.engine.driver import advance

__all__ = ["advance"]
