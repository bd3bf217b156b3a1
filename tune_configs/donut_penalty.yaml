# Does it matter which form DeepMDP's transition loss and gradient penalty take, on DonutWorld?
name: donut-penalty
algorithm: DeepMDP
env: {id: qsweep/DonutWorld-v0, max_episode_steps: 1}
seeds: 3
steps: 8_000
objective: position_r2
evaluation: {points: 2, episodes: 1}
config:  # as in donut_collapse.yaml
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
methods:
  OneSided:  # our defaults
    config:
      transition_loss_weight: {kind: piecewise, knots: [[4_000, 0], [7_000, 0.27]]}
  Squared:  # The authors' code, with its weights as shares of the reward loss's. The ramp is ours.
    config:
      penalty_form: squared
      gradient_penalty_weight: 0.001
      square_transition_loss: true
      transition_loss_weight: {kind: piecewise, knots: [[4_000, 0], [7_000, 1.8]]}
