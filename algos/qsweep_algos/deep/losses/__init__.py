"""The losses that train a deep agent, one to a file. `base.py` has what a user subclasses."""
