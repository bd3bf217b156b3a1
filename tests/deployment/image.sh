#!/usr/bin/env bash
# Builds k8s/Dockerfile with buildah and runs a sweep in the image. `make test-image` calls this.
# It needs root and debootstrap, and no container registry: it makes its own Debian base.
set -euo pipefail
export BUILDAH_ISOLATION=chroot
base=qsweep-test-base image=qsweep-test

if ! buildah inspect --type image $base >/dev/null 2>&1; then
  scratch=$(buildah from scratch)
  debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates \
    bookworm "$(buildah mount "$scratch")"
  buildah config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$scratch"
  buildah commit --quiet --rm "$scratch" $base
fi

# pip in the build gets this machine's folder of wheels and its certificates, where it has them.
flags="--pull-never --build-arg BASE=$base"
if [ -d "${PIP_FIND_LINKS:-}" ]; then
  flags+=" --volume $PIP_FIND_LINKS:/wheels:ro --build-arg PIP_FIND_LINKS=/wheels"
fi
if [ -f "${PIP_CERT:-}" ]; then
  flags+=" --volume $PIP_CERT:/etc/ssl/certs/ca-certificates.crt:ro"
fi
make image IMAGE=$image BUILD_FLAGS="$flags"

container=$(buildah from --pull-never $image)
trap 'buildah rm "$container" >/dev/null' EXIT
# With loopback alone, the image must hold all that a sweep needs.
unshare --net bash -c 'ip link set lo up && exec "$@"' - \
  buildah run "$container" -- bash -euxo pipefail -c '
    test "$(id -u)" = 10001
    test ! -w /opt/qsweep
    printf "%s\n" "algorithm: TabularQ" "env: FrozenLake-v1" "seeds: 2" "steps: 1e4" \
      "config: {step_size: {grid_search: [0.1, 0.5]}}" > small.yaml
    qsweep run small.yaml
    test "$(qsweep results small --final | wc -l)" = 5
    qsweep k8s render small.yaml | grep "^kind: RayJob"
    python -c "import torch, ale_py, psycopg, boto3, mlflow.server.auth"
  '
