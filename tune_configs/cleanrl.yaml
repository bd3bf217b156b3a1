# Do our DQN, PQN and C51 score what CleanRL's do, with its settings? About half an hour on one core.
# The settings are those of CleanRL's dqn.py, c51.py and pqn.py. docs/baselines.md has the results.
name: cleanrl
env: [CartPole-v1, Acrobot-v1, MountainCar-v0]
seeds: 8
steps: 500_000
objective: train_return  # as CleanRL reports it
evaluation: {points: 50, episodes: 1}
algorithm: DeepQ
config:
  hidden: [120, 84]
  epsilon: {kind: linear, end: 0.05, steps: 250_000}
methods:
  DQN:
    config: &dqn
      step_size: 2.5e-4
      max_gradient_norm: null
      batch_size: 128
      replay_capacity: 10_000
      warmup_steps: 10_000
      steps_per_update: 10
      target_period_steps: 500
      double: false
      td_loss: squared
  PQN:
    algorithm: PQN
    config:
      step_size: {kind: linear, start: 2.5e-4, end: 0, steps: 500_000}
      max_gradient_norm: 5  # CleanRL's 10, as our squared loss is half of its
      lanes: 4
      rollout_steps: 128
      epochs: 4
      minibatches: 4
      td_lambda: 0.65
  C51:
    config:
      <<: *dqn
      atoms: 101
      v_min: -100
      v_max: 100
      adam_epsilon: 7.8125e-5  # 0.01 / batch_size
