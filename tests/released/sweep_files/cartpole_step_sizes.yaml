# Which step-size schedule makes DQN solve CartPole on every seed?
name: cartpole-step-sizes
algorithm: DeepQ
env: CartPole-v1
seeds: 8
steps: 40_000
evaluation: {points: 5, episodes: 5}
confirm: {top: 1, seeds: 8}
config:
  dueling: true
  n_step: 8
  td_loss: squared # Huber's loss underweights the rare, large errors at a fall
  target_period_steps: 200
  epsilon: {kind: linear, end: 0.1, steps: 8_000}
  step_size:
    grid_search:
      - 3e-4
      - 3e-3
      - {kind: linear, start: {grid_search: [1e-3, 3e-3]}}
      - {kind: exponential, start: 3e-3, half_life: 8_000}
