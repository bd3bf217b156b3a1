# Do DeepMDP's losses help DQN on KungFuMaster? About 15 minutes on six cores.
name: kung-fu-loss-weights
algorithm: DeepMDP
env: {id: ALE/KungFuMaster-v5, protocol: atari100k}
seeds: 3
seeds_per_trial: 1
steps: 100_000
evaluation: {points: 5, episodes: 4}
config:
  grid_search: # over whole configurations, so that the two weights move together
    - &zero # DeepQ, bit for bit
      reward_loss_weight: 0
      transition_loss_weight: 0
      # Chosen to be cheap on a CPU: this is no paper's agent.
      encoder: small
      subtract_background: true
      input_scale: 4
      gamma: 0.97
      n_step: 10
      double: false
      dueling: true
      step_size: 2.5e-4
      batch_size: 32
      steps_per_update: 4
      warmup_steps: 1_600
      target_period_steps: 1_000
      epsilon: {kind: linear, end: 0.05, steps: 5_000}
      detach_transition_target: true
    - <<: *zero
      reward_loss_weight: 0.01
      transition_loss_weight: 0.001
