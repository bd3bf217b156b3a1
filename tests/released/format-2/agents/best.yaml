# The best configuration of agents (c001), with the same seeds.
# It is one of PQN. Each method's best, and its tuning budget:
#   PQN: 1 configuration, 2 runs, 200 env steps
#   Rainbow: 1 configuration, 2 runs, 200 env steps
name: agents-best
env: CartPole-v1
seeds: 2
steps: 100
evaluation: {points: 2, episodes: 1}
max_concurrent: 1
methods:
  PQN:
    algorithm: PQN
    config:
      hidden: [8]
      lanes: 4
      rollout_steps: 4
      epochs: 2
      minibatches: 2
