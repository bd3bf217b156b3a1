"""The user's modules, scripts and data: which a trial ran, and which may be copied."""
