"""Telling people by email and chat. The runner's notices are gathered into letters, which are sent with retries."""
