# Which power w is best for the step size n^-w, on random dense MDPs?
# After Even-Dar and Mansour (2003); the set-up is recalled, and may differ from the paper's.
# For another discount: --set config.gamma=0.9 --set name=best-exponent-0.9
name: best-exponent
algorithm: TabularQ
env:
  - {id: qsweep/RandomDense-v0, mdp_seed: 0}
  - {id: qsweep/RandomDense-v0, mdp_seed: 1}
  - {id: qsweep/RandomDense-v0, mdp_seed: 2}
  - {id: qsweep/RandomDense-v0, mdp_seed: 3}
  - {id: qsweep/RandomDense-v0, mdp_seed: 4}
seeds: 4
steps: 1e7
objective: {metric: q_error, aggregate: iqm, normalise: none} # the five MDPs share one scale
config:
  gamma: 0.7
  epsilon: 1 # uniform actions
  step_size:
    grid_search:
      - {kind: polynomial, power: {grid_search: [0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 1]}}
      - {kind: rescaled_linear}
      - 0.1
