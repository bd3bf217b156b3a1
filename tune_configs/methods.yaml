# Is soft Q-learning better than Q-learning? Tunes each, then compares them on fresh seeds.
env: {id: FrozenLake-v1, map_name: 8x8}
steps: 200_000
seeds: 16
objective: regret
config:  # for both methods
  gamma: 0.99
  step_size: {grid_search: [0.03, 0.1, 0.3]}
methods:
  Q-learning:
    algorithm: TabularQ
    config: {epsilon: {grid_search: [0.3, 1]}}
  Soft Q:
    algorithm: SoftQ
    config: {temperature: {grid_search: [0.001, 0.01]}}
