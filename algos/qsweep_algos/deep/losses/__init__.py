"""The losses that train a deep agent, one to a file. `base.py` says what a loss must do."""
