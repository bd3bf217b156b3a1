# Which step-size schedule brings Q closest to Q*, on a noisy task and on a deterministic one?
name: step-sizes
algorithm: TabularQ
env: [FrozenLake8x8-v1, Taxi-v3]
seeds: 32
steps: 2e6
objective: q_error
config:
  gamma: 0.95
  epsilon: 0.5
  step_size: # n counts visits to the pair
    grid_search:
      - 0.01
      - 0.1
      - 0.5
      - {kind: polynomial, power: {grid_search: [0.5, 0.6, 0.7, 0.85, 1]}}
      - {kind: rescaled_linear}
      - {kind: harmonic, a: 100, b: 100}
      - {kind: exponential, half_life: 100}
      - {kind: cosine, start: 0.5, count: steps}
