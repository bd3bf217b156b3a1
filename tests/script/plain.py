"""Reports lines of JSON. While the file `trouble` lies beside it, seed 0 fails and seed 1 hangs."""

import json
import os
import subprocess
import sys
from pathlib import Path

here, seed, steps = Path(__file__).parent, int(sys.argv[2]), int(sys.argv[3])
with (here / "started").open("a") as file:
    print(seed, file=file)
print(f"training seed {seed}")
if (here / "trouble").exists():
    if seed == 0:
        print("the simulator has no licence", file=sys.stderr)
        sys.exit(7)
    if seed == 1:
        subprocess.run(["sleep", "3600"], start_new_session=True, check=False)
with Path(os.environ["QSWEEP_METRICS"]).open("a") as file:
    for step in range(100, steps + 1, 100):
        print(json.dumps({"step": step, "eval/return": seed + step / 100}), file=file)
