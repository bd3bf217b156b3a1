#!/usr/bin/env bash
# Installs qsweep as a user would, into a new environment outside the checkout, and uses it there.
# Usage: check.sh wheel|git
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'kill "${ui:-}" 2>/dev/null || true; wait; rm -rf "$work"' EXIT
cd "$work"
unset MLFLOW_TRACKING_URI RAY_ADDRESS QSWEEP_STORAGE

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
qsweep init own_agent
qsweep check own_agent.yaml

port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
qsweep ui --no-browser --port "$port" &
ui=$!
curl --silent --fail --noproxy '*' --retry 120 --retry-delay 1 --retry-connrefused \
  "http://127.0.0.1:$port/api/2.0/mlflow/experiments/get-by-name?experiment_name=step-sizes" >found.json
grep -q experiment_id found.json
echo "qsweep works when installed from $1"
