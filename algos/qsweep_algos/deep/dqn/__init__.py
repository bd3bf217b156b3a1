"""DQN and DeepMDP: Q-learning from a replay."""
