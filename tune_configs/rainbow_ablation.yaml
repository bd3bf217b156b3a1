# Which parts of Rainbow matter? Tunes it and six ablations on CartPole, and tests them on Acrobot.
name: rainbow-ablation
algorithm: DeepQ
env: CartPole-v1
seeds: 5
steps: 5_000
objective: {metric: return, summary: auc}
evaluation: {points: 10, episodes: 5}
config:
  step_size: {grid_search: [1e-3, 3e-3]}
  double: true
  dueling: true
  noisy: true
  epsilon: 0
  priority: true
  n_step: 10
  atoms: 21
  batch_size: 32
  target_period_steps: 100
methods:
  Rainbow: {}
  no double: {config: {double: false}}
  no dueling: {config: {dueling: false}}
  no noise: {config: {noisy: false, epsilon: 0.1}}
  no priority: {config: {priority: null}}
  no multi-step: {config: {n_step: 1}}
  no distribution: {config: {atoms: 1}}
baseline: Rainbow
test: {env: Acrobot-v1, steps: 8_000}
until: {max_seeds: 20, within: 50}
