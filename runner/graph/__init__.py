"""The graph API: plain Python and Pydantic, with no Django."""
