# Which step-size schedule does population-based training find? Its best.yaml replays the answer.
name: pbt
algorithm: TabularQ
env: FrozenLake-v1
seeds: 16
steps: 1e6
objective: q_error
search: {method: random, samples: 8}
scheduler: {kind: pbt, interval_steps: 1e5}
config:
  gamma: 0.95
  epsilon: 1
  step_size: {loguniform: [1e-3, 0.5]}
