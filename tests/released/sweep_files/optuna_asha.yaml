# An adaptive search: Optuna proposes schedules, ASHA stops weak ones, fresh seeds confirm the best.
name: optuna-asha
algorithm: TabularQ
env: FrozenLake-v1
seeds: 16
steps: 9e5
objective: q_error
search: {method: optuna, samples: 30}
scheduler: {kind: asha}
confirm: {top: 3, seeds: 32}
config:
  gamma: 0.95
  epsilon: {uniform: [0.2, 1]}
  step_size:
    choice:
      - {loguniform: [1e-3, 0.5]}
      - {kind: polynomial, power: {uniform: [0.4, 1]}}
