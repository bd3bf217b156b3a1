# Do DeepMDP's losses, or its rivals', improve C51 over 200 million frames? 8 GB of a GPU a seed, for days.
# After Gelada et al. (2019), who add the two losses to C51 with 51 atoms on ±10. The loss weights are ours.
name: c51-losses
algorithm: DeepQ
env: [ALE/Asterix-v5, ALE/Breakout-v5, ALE/Qbert-v5, ALE/Seaquest-v5, ALE/SpaceInvaders-v5]
seeds: 3
seeds_per_trial: 1
steps: 50e6
resources: {cpu: 8, gpu: 1, memory: 48GB}  # On a cluster, each 8GB allow a pack one more seed
evaluation: {points: 50, episodes: 30}
confirm: {seeds: 5}
config:
  preset: c51
  precision: bf16
methods:  # two configurations each
  Plain:
    config: {step_size: {grid_search: [1e-4, 2.5e-4]}}
  DeepMDP:
    algorithm: DeepMDP
    config: {transition_loss_weight: {grid_search: [0.001, 0.01]}}
  Reconstruction:
    config:
      losses: {decoder: {class: reconstruction, weight: {grid_search: [1, 10]}}}
  NextObservation:
    config:
      losses: {decoder: {class: next_observation, weight: {grid_search: [1, 10]}}}
  MICo:
    config:
      losses: {mico: {class: mico, weight: {grid_search: [0.001, 0.01]}}}
  SPR:
    config:
      losses: {spr: {class: spr, weight: {grid_search: [1, 5]}}}
