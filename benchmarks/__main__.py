import importlib

from benchmarks.table import show

NAMES = ["tabular", "deep", "replay", "emulator", "launches", "bisimulation"]
NAMES += ["sweeps", "packs", "growth", "analysis", "score_files", "driver"]

show(row for name in NAMES for row in importlib.import_module(f"benchmarks.{name}").measure())
