"""The bundled graphs, written against the public surface only."""
