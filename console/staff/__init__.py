"""The pages for people, their roles and their tokens."""
