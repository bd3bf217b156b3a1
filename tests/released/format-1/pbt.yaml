algorithm: TabularQ
env: FrozenLake-v1
seeds: 2
steps: 3000
objective: q_error
search: {method: random, samples: 3}
scheduler: {kind: pbt, interval_steps: 1000}
evaluation: {points: 3, episodes: 2, spacing: linear}
config: {gamma: 0.9, epsilon: 1, step_size: {loguniform: [1e-3, 0.5]}}
