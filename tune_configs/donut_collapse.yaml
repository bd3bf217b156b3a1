# How heavy can DeepMDP's transition loss be before the latent space collapses?
# A constant encoder predicts its next latent perfectly, so look at latent_spread and position_r2.
name: donut-collapse
algorithm: DeepMDP
env: {id: qsweep/DonutWorld-v0, max_episode_steps: 1}
seeds: 3
steps: 8_000
objective: reward_error
config:
  gamma: 0.9
  epsilon: 1
  encoder: tiny
  latent_dim: 2
  head_hidden: [32]
  subtract_background: true
  input_scale: 8
  batch_size: 64
  replay_capacity: 8_000
  warmup_steps: 2_000
  steps_per_update: 5
  step_size: {kind: linear, start: 3e-3, end: 1e-3, steps: 8_000}
  q_loss_weight: 0
  reward_loss_weight: 1
  detach_transition_target: false
  transition_loss_weight:
    grid_search:
      - 0.01
      - 0.03
      - 0.1
      - 0.27
      - 1
      - {kind: piecewise, knots: [[4_000, 0], [7_000, 0.27]]}  # 0.27, ramped in
evaluation: {points: 8, episodes: 1}
