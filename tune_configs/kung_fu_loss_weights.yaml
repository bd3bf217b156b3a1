# Do DeepMDP's losses help DQN on KungFuMaster? About two and a half CPU-hours.
name: kung-fu
algorithm: DeepQ
env: {id: ALE/KungFuMaster-v5, protocol: atari100k}
# The shared settings were chosen on lower seeds.
seeds: [100, 101, 102, 103, 104, 105, 106, 107, 108, 109]
seeds_per_trial: 1
steps: 25_000
objective: {metric: return, summary: auc}
evaluation: {points: 5, episodes: 6}
checkpoint_every_s: 300
config:  # Plain 10-step DQN, on the network of van Hasselt et al. 2019.
  encoder: small
  n_step: 10
  double: false
  step_size: 1e-4
  batch_size: 32
  steps_per_update: 1
  warmup_steps: 1_600
  target_period_steps: 2_000
  epsilon: {kind: linear, end: 0.05, steps: 5_000}
methods:
  Plain: {}
  DeepMDP:
    algorithm: DeepMDP
    config:
      reward_loss_weight: 0.01
      transition_loss_weight: 0.001
      transition_model: conv_per_action
      detach_transition_target: true
