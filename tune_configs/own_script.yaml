# Your own script, unchanged: which learning rate suits the DQN of own_script.py, beside this file?
name: own-script
command: [python, own_script.py, --env-id, "{env}", --seed, "{seed}",
          --total-timesteps, "{steps}", --learning-rate, "{step_size}"]
metrics: {return: charts/episodic_return}    # our name: the script's tag in TensorBoard
env: CartPole-v1
seeds: 4
steps: 20_000
evaluation: {points: 10}
config:
  step_size: {grid_search: [1e-4, 1e-3]}
