# Which step size is best on FrozenLake once my wrapper (my_wrappers.py) charges for each step?
# Each cost makes an env of its own, and a step size is judged over both.
name: wrappers
algorithm: TabularQ
env:
  id: FrozenLake-v1
  wrappers:
    - {class: my_wrappers:StepCost, cost: {grid_search: [0.001, 0.01]}}
seeds: 16
steps: 200_000
objective: regret
config:
  gamma: 0.95
  epsilon: 0.3
  step_size: {grid_search: [0.01, 0.05, 0.5]}
