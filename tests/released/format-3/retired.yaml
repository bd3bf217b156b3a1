algorithm: TabularQ
env: FrozenLake-v1
seeds: 2
steps: 2000
objective: q_error
until: {max_seeds: 5}
evaluation: {points: 2, episodes: 1}
max_concurrent: 1
config: {gamma: 0.9, epsilon: 1}
methods:
  Plain: {config: {step_size: {grid_search: [0.01, 0.2]}}}
  Other: {config: {step_size: 0.21}}
