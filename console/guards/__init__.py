"""What every request passes first, and how one is turned down."""
