# One image for the Ray head, the workers and the MLflow server. Build from the repository's root.
#
# BASE needs bash and Python 3.11 to 3.13 with venv. The default build of PyTorch brings its own
# CUDA libraries and also runs on CPUs. For a CPU image without them, name a source of PyTorch's
# CPU wheels in PIP_EXTRA_INDEX_URL or PIP_FIND_LINKS.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}
ARG PIP_EXTRA_INDEX_URL
ARG PIP_FIND_LINKS

RUN python3 -m venv /opt/qsweep
ENV PATH=/opt/qsweep/bin:${PATH}

# The libraries come first, so that a change to qsweep rebuilds one small layer.
COPY pyproject.toml constraints.txt /src/
RUN python -c "import tomllib; project = tomllib.load(open('/src/pyproject.toml', 'rb'))['project']; \
print(*project['dependencies'], *project['optional-dependencies']['cluster'], sep='\n')" \
    | pip install --no-cache-dir --constraint /src/constraints.txt --requirement /dev/stdin
COPY . /src
RUN pip install --no-cache-dir --no-deps /src

# Without ray_bootstrap_config.yaml, a Ray head asks the cloud's metadata service where it runs.
RUN useradd --create-home --uid 10001 qsweep && echo '{}' > /home/qsweep/ray_bootstrap_config.yaml
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001
WORKDIR /home/qsweep
# Without the empty URL, a Ray head reports that its reports are off. GKE mounts NVIDIA's driver
# under /usr/local/nvidia, and leaves it to the image to look there.
ENV HOME=/home/qsweep \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL="" \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["qsweep", "--help"]
