# The best configuration of deep (c000), on the same seeds.
name: deep-best
algorithm: DeepMDP
env: CartPole-v1
seeds: 2
steps: 200
evaluation: {points: 2, episodes: 2}
max_concurrent: 1
config:
  hidden: [8]
  head_hidden: [8]
  batch_size: 8
  warmup_steps: 50
  replay_capacity: 128
