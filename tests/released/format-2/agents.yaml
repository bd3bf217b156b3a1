env: CartPole-v1
seeds: 2
steps: 100
evaluation: {points: 2, episodes: 1}
max_concurrent: 1
config: {hidden: [8]}
methods:
  Rainbow:
    algorithm: DeepQ
    config:
      preset: rainbow
      atoms: 5
      batch_size: 8
      warmup_steps: 50
      replay_capacity: 128
      losses: {paid: {class: paid:Reward}}
  PQN:
    algorithm: PQN
    config: {lanes: 4, rollout_steps: 4, epochs: 2, minibatches: 2}
