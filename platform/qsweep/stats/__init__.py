"""Arrays in, numbers out: intervals and tests. Nothing here knows of sweeps."""
