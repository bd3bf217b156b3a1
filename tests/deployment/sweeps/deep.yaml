algorithm: agents:Deep
env: CartPole-v1
seeds: 2
steps: 2000
config: {hidden: [16], batch_size: 8, warmup_steps: 8, steps_per_update: 2, replay_capacity: 500}
evaluation: {points: 4, episodes: 2}
checkpoint_every_s: 1
