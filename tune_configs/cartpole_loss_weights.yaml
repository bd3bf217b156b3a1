# Does DeepMDP's transition loss speed up DQN on CartPole, when each weight has the same tuning?
name: cartpole-loss-weights
algorithm: DeepMDP
env: CartPole-v1
seeds: 8
steps: 16_000
objective: {metric: return, summary: auc}
evaluation: {points: 4, episodes: 3}
config:
  reward_loss_weight: 0 # Every step pays 1, so there is nothing to predict.
  transition_loss_weight: {grid_search: [0, 1, 100]} # 0 is DeepQ, bit for bit
  detach_transition_target: false
  step_size: {grid_search: [1e-3, 3e-3]}
  dueling: true
  n_step: 8
  td_loss: squared
  target_period_steps: 200
  epsilon: {kind: linear, end: 0.1, steps: 8_000}
