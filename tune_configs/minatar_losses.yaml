# Do DeepMDP's losses, or its rivals', help DQN on MinAtar? Needs `pip install qsweep[minatar]`.
name: minatar-losses
algorithm: DeepQ
env: [MinAtar/Breakout-v1, MinAtar/Freeway-v1, MinAtar/SpaceInvaders-v1]
seeds: 3
steps: 16_000
objective:
  metric: return
  summary: auc
  normalise:  # from random play to about what plain DQN reached on other seeds
    MinAtar/Breakout-v1: [0.4, 4]
    MinAtar/Freeway-v1: [0, 20]
    MinAtar/SpaceInvaders-v1: [3.9, 8]
evaluation: {points: 4, episodes: 5, max_episode_steps: 5000}
until: {max_seeds: 80, within: 0.2}
config:
  gamma: 0.97
  encoder: mlp
  hidden: [64, 64]
  dueling: true
  n_step: 10
  epsilon: {kind: linear, end: 0.1, steps: 2_000}
  batch_size: 32
  replay_capacity: 16_000
  warmup_steps: 500
  target_period_steps: 250
  step_size: {grid_search: [1e-3, 3e-3]}
methods:  # four configurations each
  Plain:
    config: {step_size: {grid_search: [5e-4, 1e-3, 3e-3, 6e-3]}}
  DeepMDP:
    algorithm: DeepMDP
    config:
      grid_search:
        - {reward_loss_weight: 0.03, transition_loss_weight: 0.003, detach_transition_target: false}
        - {reward_loss_weight: 0.3, transition_loss_weight: 0.03, detach_transition_target: false}
  Reconstruction:
    config:
      losses: {decoder: {class: reconstruction, hidden: 32, weight: {grid_search: [3, 30]}}}
  NextObservation:
    config:
      losses: {decoder: {class: next_observation, hidden: 32, weight: {grid_search: [3, 30]}}}
  MICo:
    config:
      losses: {mico: {class: mico, weight: {grid_search: [0.01, 0.1]}}}
  SPR:
    config:
      losses: {spr: {class: spr, weight: {grid_search: [0.01, 0.1]}}}
