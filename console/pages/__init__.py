"""Forms made from a schema, and the few pages that stand alone. A view parses, calls a verb, and renders."""
