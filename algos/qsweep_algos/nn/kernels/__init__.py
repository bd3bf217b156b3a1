"""Compiled loops for one CPU thread, under the layers and the fused update."""
