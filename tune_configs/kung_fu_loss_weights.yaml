# Do DeepMDP's losses help DQN on KungFuMaster? About 20 minutes on six cores, and 50 on two.
name: kung-fu-loss-weights
algorithm: DeepMDP
env: {id: ALE/KungFuMaster-v5, protocol: atari100k}
seeds: 3
seeds_per_trial: 1
steps: 60_000
evaluation: {points: 4, episodes: 8}
config:
  grid_search: # over whole configurations, so that the two weights move together
    - &zero # DeepQ, bit for bit
      reward_loss_weight: 0
      transition_loss_weight: 0
      # Plain 10-step DQN, on the network of van Hasselt et al. 2019.
      encoder: small
      n_step: 10
      double: false
      step_size: 1e-4
      batch_size: 32
      steps_per_update: 1
      warmup_steps: 1_600
      target_period_steps: 2_000
      epsilon: {kind: linear, end: 0.05, steps: 5_000}
      transition_model: conv_per_action
      detach_transition_target: true
    - <<: *zero
      reward_loss_weight: 0.01
      transition_loss_weight: 0.001
