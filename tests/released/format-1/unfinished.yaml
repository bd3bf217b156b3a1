algorithm: TabularQ
env: FrozenLake-v1
seeds: 2
steps: 1e8
objective: q_error
confirm: {top: 2, seeds: 3}
evaluation: {points: 4, episodes: 2}
max_concurrent: 1
checkpoint_every_s: 0.5
config: {gamma: 0.9, epsilon: 1, step_size: {grid_search: [0.1, {kind: rescaled_linear}]}}
