"""Sends a sweep to a cluster, which then runs `qsweep run`."""
