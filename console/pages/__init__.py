"""The pages. A view parses, calls one verb of `runner`, and renders."""
