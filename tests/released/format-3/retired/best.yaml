# The best configuration of retired (c002), with the same seeds.
# It is one of Other. Each method's best, and its tuning budget:
#   Other: 1 configuration, 2 runs, 4,000 env steps
#   Plain (step_size=0.2): 2 configurations, 4 runs, 8,000 env steps
name: retired-best
algorithm: TabularQ
env: FrozenLake-v1
seeds: 2
steps: 2000
objective: q_error
evaluation: {points: 2, episodes: 1}
max_concurrent: 1
methods:
  Other:
    config: {gamma: 0.9, epsilon: 1, step_size: 0.21}
