# The best configuration of pbt (c001), on the same seeds.
name: pbt-best
algorithm: TabularQ
env: FrozenLake-v1
seeds: 2
steps: 3000
objective: q_error
evaluation: {points: 3, episodes: 2, spacing: linear}
config: {gamma: 0.9, epsilon: 1, step_size: 0.2983567734182175}
