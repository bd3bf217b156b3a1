# Do DeepMDP's losses, or its rivals', help on the 26 games of Atari 100k? A pack of games fills each GPU.
# The base agent is DrQ(ε), whose published IQM is 0.280 (Agarwal et al. 2021).
name: atari100k-losses
algorithm: DeepQ
env:
  - {id: ALE/Alien-v5, protocol: atari100k}
  - {id: ALE/Amidar-v5, protocol: atari100k}
  - {id: ALE/Assault-v5, protocol: atari100k}
  - {id: ALE/Asterix-v5, protocol: atari100k}
  - {id: ALE/BankHeist-v5, protocol: atari100k}
  - {id: ALE/BattleZone-v5, protocol: atari100k}
  - {id: ALE/Boxing-v5, protocol: atari100k}
  - {id: ALE/Breakout-v5, protocol: atari100k}
  - {id: ALE/ChopperCommand-v5, protocol: atari100k}
  - {id: ALE/CrazyClimber-v5, protocol: atari100k}
  - {id: ALE/DemonAttack-v5, protocol: atari100k}
  - {id: ALE/Freeway-v5, protocol: atari100k}
  - {id: ALE/Frostbite-v5, protocol: atari100k}
  - {id: ALE/Gopher-v5, protocol: atari100k}
  - {id: ALE/Hero-v5, protocol: atari100k}
  - {id: ALE/Jamesbond-v5, protocol: atari100k}
  - {id: ALE/Kangaroo-v5, protocol: atari100k}
  - {id: ALE/Krull-v5, protocol: atari100k}
  - {id: ALE/KungFuMaster-v5, protocol: atari100k}
  - {id: ALE/MsPacman-v5, protocol: atari100k}
  - {id: ALE/Pong-v5, protocol: atari100k}
  - {id: ALE/PrivateEye-v5, protocol: atari100k}
  - {id: ALE/Qbert-v5, protocol: atari100k}
  - {id: ALE/RoadRunner-v5, protocol: atari100k}
  - {id: ALE/Seaquest-v5, protocol: atari100k}
  - {id: ALE/UpNDown-v5, protocol: atari100k}
seeds: 5
steps: 100_000
resources: {cpu: 8, gpu: 1, memory: 48GB}  # On a cluster, each 7GB allow a pack one more trial
evaluation: {points: 2, episodes: 100}
until: {max_seeds: 40, within: 0.05}  # of a human's score
config:
  preset: drq
  precision: bf16
  replay_capacity: 100_000
  step_size: {grid_search: [1e-4, 2e-4]}
methods:  # four configurations each
  Plain:
    config: {step_size: {grid_search: [5e-5, 1e-4, 2e-4, 4e-4]}}
  DeepMDP:
    algorithm: DeepMDP
    config:
      grid_search:
        - {reward_loss_weight: 0.01, transition_loss_weight: 0.001}
        - {reward_loss_weight: 0.1, transition_loss_weight: 0.01}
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
      losses: {spr: {class: spr, weight: {grid_search: [0.1, 1]}}}
