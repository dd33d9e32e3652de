"""The operator's pages: switches, and what needs a person."""
