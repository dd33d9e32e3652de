"""Single values as people write them. Where one can be read in two ways, both readings are given."""
