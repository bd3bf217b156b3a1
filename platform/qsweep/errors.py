"""The exception for faults that are neither bad input nor a trial's own."""


class SweepError(RuntimeError):
    """The command line prints the message alone and exits with code 1."""
