"""A user's own training script as an agent: run as it is, and read through what it reports."""

__all__: list[str] = []
