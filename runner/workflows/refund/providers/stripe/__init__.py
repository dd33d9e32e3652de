"""Refunds through Stripe. The SDK is optional: call `installation.require_sdk` before importing what uses it."""
