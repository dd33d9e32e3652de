"""Reading files of rows, and starting runs or loading orders from them."""
