# Is my loss (own_loss.py) better than plain DQN, and than DeepMDP?
# Each method is tuned over as many configurations, and the best of each then meet on fresh seeds.
name: own-loss
env: CartPole-v1
seeds: 8
steps: 20_000
algorithm: DeepQ
config:
  steps_per_update: 2
  target_period_steps: 200
methods:
  DQN:
    config:
      step_size: {grid_search: [5e-4, 1e-3, 2e-3, 4e-3]}
  DeepMDP:
    algorithm: DeepMDP
    config:
      step_size: {grid_search: [1e-3, 4e-3]}
      transition_loss_weight: {grid_search: [0.001, 0.1]}
  Mine:
    config:
      step_size: {grid_search: [1e-3, 4e-3]}
      losses:
        inverse: {class: own_loss:InverseDynamics, weight: {grid_search: [0.1, 1]}, hidden: 64}
