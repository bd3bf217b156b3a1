# Can a trained DeepMDP be certified? Run this, then `qsweep certify certificate --config c001`.
# Without the transition loss, c000, the agent learns as well, but its model guarantees little.
name: certificate
algorithm: DeepMDP
# Episodes of one step, from any state, so that training sees all that the certificate covers.
env: {id: qsweep/PixelGrid-v0, cell_pixels: 4, max_episode_steps: 1}
seeds: 3
steps: 4_000
objective: bisimulation_agreement
config:
  gamma: 0.9
  epsilon: 1
  encoder: mlp
  hidden: [32]
  subtract_background: true
  replay_capacity: 4_000
  warmup_steps: 500
  steps_per_update: 1
  target_period_steps: 50
  step_size: {kind: cosine, start: 3e-3, end: 0, steps: 4_000}
  reward_loss_weight: 1
  detach_transition_target: false
  gradient_penalty_weight: 0
  transition_loss_weight: {grid_search: [0, 0.03]}
evaluation: {points: 8, episodes: 1}
