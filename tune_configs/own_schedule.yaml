# Your own schedule: do the restarts of own_schedule.py, beside this file, beat a plain decay?
name: own-schedule
algorithm: TabularQ
env: FrozenLake-v1
seeds: 16
steps: 1e6
objective: q_error
config:
  gamma: 0.95
  step_size:
    grid_search:
      - {kind: custom, function: own_schedule:sawtooth, period: 10}
      - {kind: custom, function: own_schedule:sawtooth, period: 100}
      - {kind: polynomial, power: 0.6}
