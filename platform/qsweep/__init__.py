"""Sweeps for value-based reinforcement learning."""
