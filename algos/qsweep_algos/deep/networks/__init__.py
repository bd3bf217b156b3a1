"""Encoders, value heads and the latent model, each for all seeds at once."""
