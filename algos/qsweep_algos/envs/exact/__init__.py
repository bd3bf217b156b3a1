"""The exact model of an env, read from its table and verified by play."""
