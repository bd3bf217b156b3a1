PYTHON ?= python3
BIN := .venv/bin
TESTS := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-quick test-wheel lint bench faults schema

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/qsweep run tune_configs/demo.yaml

test: install
	$(TESTS)

test-quick: install
	$(TESTS) -m 'not services'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks

# Clusters: see docs/clusters.md.
.PHONY: cluster-tools test-manifests test-cluster test-slurm image test-image
IMAGE ?= qsweep:0.4.0
BUILDER ?= buildah bud --layers

.tools/bin/bwrap:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools" --override-channels \
		--channel conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd=3.4 \
		postgresql=18 seaweedfs=4.18 bubblewrap

.venv/.cluster: .venv/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cluster]'
	touch $@

cluster-tools: .venv/.cluster .tools/bin/bwrap

# In a network of their own that has only loopback, where the manifests' ports are free.
ISOLATED := .tools/bin/bwrap --dev-bind / / --unshare-user --unshare-net --die-with-parent
MANIFEST_TESTS := tests/deployment/test_api_server.py tests/deployment/test_overlays.py

test-manifests: cluster-tools
	$(ISOLATED) $(BIN)/pytest $(MANIFEST_TESTS)

test-cluster: cluster-tools
	$(ISOLATED) $(BIN)/pytest tests/deployment \
		$(addprefix --ignore=,$(MANIFEST_TESTS) tests/deployment/test_slurm.py)

# Slurm's daemons change users, which needs the real root.
test-slurm: install
	unshare --net --uts --pid --fork --kill-child --mount-proc \
		sh -c 'ip link set lo up && OWN_NAMESPACES=1 $(BIN)/pytest tests/deployment/test_slurm.py; exit $$?'

image:
	$(BUILDER) --file k8s/Dockerfile --tag $(IMAGE) $(BUILD_FLAGS) .

test-image:
	tests/deployment/image.sh

schema: install
	$(BIN)/python -m qsweep.spec.file.schema > docs/sweep.schema.json

test-wheel:
	tests/install/check.sh wheel

faults: install
	$(BIN)/python -m benchmarks.faults
