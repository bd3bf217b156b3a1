# The most GPUs that all sweeps hold together. Further workers wait for their turn.
apiVersion: v1
kind: ResourceQuota
metadata: {name: gpus}
spec:
  hard:
    requests.nvidia.com/gpu: "16"
