"""Tries a user's env before any trial depends on it."""
