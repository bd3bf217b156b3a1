algorithm: agents:Tabular
env: [FrozenLake-v1, {id: qsweep/Table-v0, path: tables/mdp.npz}]
seeds: 3
steps: 1e6
objective: q_error
config:
  gamma: 0.9
  step_size: {grid_search: [0.1, {kind: polynomial, power: 0.7}]}
resources: {cpu: 1, gpu: 0.5}
checkpoint_every_s: 1
