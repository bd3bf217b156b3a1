"""The hand-compiled update: a faster form of `update.py` for small dense networks."""
