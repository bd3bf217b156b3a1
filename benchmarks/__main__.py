"""Each in a process of its own, so that what one loaded or allocated does not weigh on the next."""

import subprocess
import sys

NAMES = ["tabular", "deep", "replay", "emulator", "launches", "bisimulation"]
NAMES += ["sweeps", "packs", "growth", "analysis", "score_files", "driver"]

for name in NAMES:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
