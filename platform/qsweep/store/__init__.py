"""What a sweep keeps: its folder, journal, checkpoints and lock."""

DEFAULT_STORAGE = "qsweep-runs"
