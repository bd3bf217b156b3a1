import importlib

from benchmarks.table import show

NAMES = ("tabular", "deep", "replay", "bisimulation", "analysis", "sweeps", "driver")

show(row for name in NAMES for row in importlib.import_module(f"benchmarks.{name}").measure())
