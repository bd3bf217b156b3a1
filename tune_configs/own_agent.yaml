# Your own agent: which step size suits the SARSA of own_agent.py, which lies beside this file?
name: own-agent
algorithm: own_agent:Sarsa
env: CliffWalking-v1
seeds: 8
steps: 2e4
objective: {metric: return, summary: auc}
evaluation: {episodes: 1, max_episode_steps: 1000}  # CliffWalking has no time limit
config:
  step_size: {grid_search: [0.05, 0.5, {kind: linear, start: 0.5}]}
