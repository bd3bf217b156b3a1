"""Environments. Importing this package registers the `qsweep/...` ids with Gymnasium."""

__all__: list[str] = []
