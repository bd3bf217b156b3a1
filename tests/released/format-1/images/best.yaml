# The best configuration of images (c000), on the same seeds.
name: images-best
algorithm: DeepMDP
env: qsweep/PixelGrid-v0
seeds: 1
steps: 60
evaluation: {points: 2, episodes: 1}
max_concurrent: 1
config:
  hidden: [4]
  head_hidden: [4]
  batch_size: 4
  warmup_steps: 20
  replay_capacity: 16
  gamma: 0.5
