# The best configuration of atari (c000), with the same seeds.
name: atari-best
algorithm: DeepMDP
env: ALE/Pong-v5
seeds: 1
steps: 40
evaluation: {points: 2, episodes: 1, max_episode_steps: 20}
max_concurrent: 1
config:
  encoder: tiny
  hidden: [4]
  head_hidden: [4]
  batch_size: 4
  warmup_steps: 20
  replay_capacity: 32
