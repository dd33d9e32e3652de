"""How runs are read and written: the clock, leases, moves, checkpoints, the journal and the trace."""
