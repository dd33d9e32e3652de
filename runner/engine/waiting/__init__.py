"""What a node may wait for: a person, a signal or a time."""
