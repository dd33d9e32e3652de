"""Importing in the browser. An upload is read, previewed, and then started a batch at a time."""
