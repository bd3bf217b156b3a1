#!/usr/bin/env bash
# Installs qsweep as a user would, into a new environment outside the checkout, and uses it there.
# Usage: check.sh wheel|git
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'kill "${ui:-}" 2>/dev/null || true; wait; rm -rf "$work"' EXIT
cd "$work"
unset MLFLOW_TRACKING_URI RAY_ADDRESS QSWEEP_STORAGE
unset PYTHONDONTWRITEBYTECODE  # or, with --no-compile, every process would compile Ray anew

"${PYTHON:-python3}" -m venv env
if [ "$1" = wheel ]; then
  env/bin/pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
  source=$(echo dist/qsweep-*.whl)
else
  source="git+file://$checkout"
fi
env/bin/pip install --quiet --no-compile --constraint "$checkout/constraints.txt" "$source"
PATH="$work/env/bin:$PATH"

qsweep init
qsweep run step_sizes.yaml --set steps=1e4 >leaderboard.txt
grep -q rescaled_linear leaderboard.txt
qsweep report step-sizes
grep -q '<svg' "$(find . -path ./env -prune -o -name '*.html' -print -quit)"
qsweep k8s render step_sizes.yaml >job.yaml
grep -q 'kind: RayJob' job.yaml
qsweep slurm render step_sizes.yaml | grep -c '^#SBATCH' >/dev/null

example() {
  qsweep init "$1"
  qsweep run "$1.yaml" --set "name=$1" $(printf -- '--set %s ' "${@:2}")
  qsweep status "$1" --json | python -c 'import json, sys; assert json.load(sys.stdin)["leader"]'
}
example own_agent steps=300 seeds=2
example own_schedule steps=1e4
example own_script steps=600 seeds=1
example own_loss steps=60 seeds=2 config.warmup_steps=20 evaluation.points=1 evaluation.episodes=1
example wrappers steps=1e4 seeds=2

# A co-author gets an exported sweep, with its module, and the same rows from it.
qsweep export own_schedule co-author
mv own_schedule.py own_schedule.py.gone
(cd co-author && pip install --quiet --no-index --requirement requirements.txt && qsweep run sweep.yaml)
python -c '
import qsweep
then, now = (
    qsweep.load(path).results().drop(columns="train_seconds")
    for path in ("./qsweep-runs/own_schedule", "co-author/qsweep-runs/own_schedule-rerun")
)
assert len(then) and then.equals(now)'

# The manual's walk-throughs. The tests run the `qsweep` that stands beside their own Python.
pip install --quiet --no-compile --constraint "$checkout/constraints.txt" pytest hypothesis
pytest --quiet -p no:cacheprovider "$checkout/tests/sweeps/test_manual.py::test_a_walk_through_runs"

port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
qsweep ui --no-browser --port "$port" &
ui=$!
curl --silent --fail --noproxy '*' --retry 120 --retry-delay 1 --retry-connrefused \
  "http://127.0.0.1:$port/api/2.0/mlflow/experiments/get-by-name?experiment_name=step-sizes" >found.json
grep -q experiment_id found.json
echo "qsweep works when installed from $1"
