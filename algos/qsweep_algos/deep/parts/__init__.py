"""Runs code that is written for one seed, such as a loss or a hook, in a whole population."""
