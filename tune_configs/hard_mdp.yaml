# How fast does the error fall under each step size, on the five-state MDP that is hard for Q-learning?
# After Wainwright (2019); the attribution is recalled. Keep the two discounts equal.
name: hard-mdp
algorithm: TabularQ
env: {id: qsweep/Hard-v0, gamma: 0.9}
seeds: 200
steps: 1e5
objective: {metric: q_error, aggregate: iqm}
config:
  gamma: 0.9
  sampling: synchronous
  step_size:
    grid_search:
      - {kind: polynomial, power: {grid_search: [0.55, 0.75, 1]}}
      - {kind: rescaled_linear}
      - 0.1
      - 0.01
evaluation: {points: 40, episodes: 1}
