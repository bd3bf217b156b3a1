# Which step-size schedule brings Q closest to Q*? A race gives more seeds to those still in doubt.
name: demo
algorithm: TabularQ
env: FrozenLake-v1
seeds: 5
steps: 5e5
objective: q_error # the largest distance from the exact Q*
until: {max_seeds: 1280}
config:
  gamma: 0.95
  epsilon: 1
  step_size: # n counts visits to the pair
    grid_search:
      - 0.01
      - 0.1
      - {kind: polynomial, power: {grid_search: [0.5, 0.65, 0.75, 1]}}
      - {kind: rescaled_linear}
      - {kind: exponential, half_life: 100}
