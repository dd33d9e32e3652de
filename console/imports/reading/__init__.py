"""From records to a model's values: where the table is, which column is which, and how it writes things."""
