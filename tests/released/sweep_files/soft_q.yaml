# What does soft Q-learning's temperature cost in regret, and buy in speed, under each form?
# To act by the soft policy itself: --set config.exploration=boltzmann --set name=soft-q-boltzmann
name: soft-q
algorithm: SoftQ
env: [FrozenLake8x8-v1, Taxi-v3, qsweep/Garnet-v0]
seeds: 32
steps: 2e5
objective: {metric: regret, summary: auc} # the mean over the run, so learning early counts
config:
  gamma: 0.95
  epsilon: 0.3
  form: {grid_search: [entropy, kl]}
  temperature: {grid_search: [0, 0.001, 0.01, 0.03, 0.1, 0.3, 1, 3]} # 0 is plain Q-learning
evaluation: {spacing: linear}
