"""Grades a policy or a latent space against an env's exact model."""
