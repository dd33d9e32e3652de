"""What all pages share, and the few that belong to no one role. A view parses, calls a verb, and renders."""
