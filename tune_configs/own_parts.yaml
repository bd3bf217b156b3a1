# Does my target, exploration rule, hook or loss (own_parts.py) improve DQN?
name: own-parts
algorithm: DeepQ
env: CartPole-v1
seeds: 8
steps: 20_000
objective: {metric: return, summary: auc}
config:
  step_size: {grid_search: [1e-3, 3e-3]}
  target_period_steps: 200
methods:
  DQN: {}
  Mellowmax:
    config:
      target: {class: own_parts:Mellowmax, omega: {kind: linear, start: 1, end: 20}}
  Sticky:
    config:
      exploration: {class: own_parts:Sticky, switch: 0.2}
  Shrink:
    config:
      hooks:
        shrink: {class: own_parts:Shrink, period_steps: 4_000}
  Foresight:
    config:
      losses:
        foresight: {class: own_parts:Foresight, weight: 0.1}
