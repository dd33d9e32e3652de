"""The sample shop of `signoff demo`."""
