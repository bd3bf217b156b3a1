algorithm: TabularQ
env: [FrozenLake-v1, Blackjack-v1]
seeds: 2
steps: 2000
evaluation: {points: 3, episodes: 2}
max_concurrent: 1
config: {variant: double, step_size: {kind: polynomial, power: 0.8}}
