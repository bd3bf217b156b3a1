# How far does Rainbow get on two MinAtar games in a few minutes? Needs `pip install qsweep[minatar]`.
name: minatar-rainbow
algorithm: DeepQ
env: [MinAtar/Breakout-v1, MinAtar/SpaceInvaders-v1]
seeds: 3
steps: 40_000
objective: {metric: return, normalise: none}
evaluation: {points: 5, episodes: 20, max_episode_steps: 5000}
config:
  preset: rainbow
  # The preset is for 50 million steps of Atari. These four suit a short run.
  step_size: 1e-3
  warmup_steps: 1_000
  target_period_steps: 400
  replay_capacity: 100_000
  # docs/baselines.md has the result of these, which are not Dopamine's.
  padded: false
  initialisation: null
  noisy_sigma: 0.5
  epsilon: 0.01
