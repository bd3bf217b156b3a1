# Do DeepMDP's two losses find the agent's position in DonutWorld, and does an autoencoder?
# After Gelada et al. (2019). The background subtraction, the ramp and the optimiser are ours.
# docs/studies/auxiliary-losses.md has the result.
name: donut
algorithm: DeepMDP
env:  # Episodes of one step: a random walker would stick at the rim, where the speed is 0.
  - {id: qsweep/DonutWorld-v0, tracks: 1, max_episode_steps: 1}
  - {id: qsweep/DonutWorld-v0, tracks: 4, max_episode_steps: 1}
seeds: 2
confirm: {seeds: 5}
steps: 13_000
objective: {metric: position_r2, normalise: none}
evaluation: {points: 4, episodes: 1}
config:
  gamma: 0.9
  epsilon: 1
  encoder: tiny
  latent_dim: 2
  head_hidden: [32]
  subtract_background: true
  input_scale: 8
  batch_size: 64
  replay_capacity: 13_000
  warmup_steps: 2_000
  steps_per_update: 5
  step_size: {kind: linear, start: {grid_search: [1e-3, 3e-3]}, end: 5e-4, steps: 13_000}
  q_loss_weight: 0
  reward_loss_weight: 1
  detach_transition_target: false
methods:  # four configurations each
  DeepMDP:
    config:
      transition_loss_weight: {kind: piecewise, knots: [[4_000, 0], [7_000, {grid_search: [0.1, 0.27]}]]}
  Autoencoder:  # A dense decoder, as of reconstruction_loss_weight, learns only the mean picture here.
    config:
      reward_loss_weight: 0
      transition_loss_weight: 0
      losses: {decoder: {class: reconstruction, hidden: 32, channels: {grid_search: [4, 8]}}}
