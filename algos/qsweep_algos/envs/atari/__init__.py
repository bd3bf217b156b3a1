"""Atari games: their protocols, and the scores that they are normalised by."""
