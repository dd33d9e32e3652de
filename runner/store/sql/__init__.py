"""Quick SQL for the hot paths: few statements, in few round trips, on few connections. It knows no rule of a run."""
