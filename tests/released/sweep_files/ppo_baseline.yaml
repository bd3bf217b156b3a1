# A baseline: RLlib's own PPO on CartPole, to set beside DeepQ with `qsweep compare`.
name: ppo-baseline
algorithm: PPO
env: CartPole-v1
seeds: 3
steps: 4e4
evaluation: {points: 10, episodes: 5}
config: # keys of RLlib's PPOConfig
  lr: {grid_search: [1e-4, 1e-3]}
  train_batch_size_per_learner: 2000
  num_epochs: 6
