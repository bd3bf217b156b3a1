# Do DeepMDP's losses, or its rivals', help DQN to ignore what does not matter? Regret is exact here.
# docs/studies/auxiliary-losses.md has the result.
name: distraction
algorithm: DeepQ
env: {id: qsweep/PixelGrid-v0, size: 6, slip: 0.2, cell_pixels: 2, colours: 12, mosaic: true}
seeds: 5
steps: 1_500
objective: {metric: regret, summary: auc}
evaluation: {points: 6, episodes: 1}
baseline: Plain
until: {max_seeds: 160, within: 0.1}
config:
  gamma: 0.9
  encoder: mlp
  hidden: [64, 32]
  subtract_background: true
  epsilon: {kind: linear, end: 0.1, steps: 1_000}
  batch_size: 32
  replay_capacity: 1_500
  warmup_steps: 200
  steps_per_update: 2
  target_period_steps: 50
  step_size: {grid_search: [2e-3, 8e-3]}
methods:  # four configurations each
  Plain:
    config: {step_size: {grid_search: [1e-3, 2e-3, 4e-3, 8e-3]}}
  DeepMDP:
    algorithm: DeepMDP
    config:
      reward_loss_weight: 1
      transition_loss_weight: {grid_search: [0.01, 0.1]}
      detach_transition_target: false
  Reconstruction:
    config:
      losses: {decoder: {class: reconstruction, hidden: 32, weight: {grid_search: [1, 10]}}}
  NextObservation:
    config:
      losses: {decoder: {class: next_observation, hidden: 32, weight: {grid_search: [1, 10]}}}
  MICo:
    config:
      losses: {mico: {class: mico, weight: {grid_search: [0.01, 0.1]}}}
  SPR:
    config:
      losses: {spr: {class: spr, weight: {grid_search: [0.01, 0.1]}}}
