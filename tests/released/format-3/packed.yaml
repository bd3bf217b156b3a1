algorithm: DeepQ
env: CartPole-v1
seeds: 2
steps: 200
evaluation: {points: 4, episodes: 1}
max_concurrent: 1
checkpoint_every_s: 0.5
files: [keep.txt]
config:
  hidden: [8]
  batch_size: 8
  warmup_steps: 30
  replay_capacity: 128
  step_size: {grid_search: [0.001, 0.003]}
  hooks: {shrink: {class: shrink:Shrink, period_steps: 20}}
