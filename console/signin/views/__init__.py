"""The pages for signing in."""
