"""Runs a plan on Ray Tune."""
