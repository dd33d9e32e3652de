"""Finding a run and explaining it."""
