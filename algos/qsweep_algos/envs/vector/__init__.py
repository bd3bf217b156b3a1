"""Vector envs: copies of an env that are reset and stepped as arrays."""
