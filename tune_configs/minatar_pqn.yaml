# How far does PQN get on two MinAtar games in a few minutes? Needs `pip install qsweep[minatar]`.
name: minatar-pqn
algorithm: PQN
env: [MinAtar/Breakout-v1, MinAtar/SpaceInvaders-v1]
seeds: 3
steps: 120_000
objective: {metric: return, normalise: none}
evaluation: {points: 6, episodes: 20, max_episode_steps: 5000}
config:
  lanes: 16
  rollout_steps: 16
  epochs: 2
  minibatches: 4
  step_size: {kind: linear, start: 2e-3, end: 0}
  epsilon: {kind: linear, end: 0.05, steps: 20_000}
