"""What a sweep keeps: its folder, journal, checkpoints and lock, and their MLflow mirror."""

DEFAULT_STORAGE = "qsweep-runs"
