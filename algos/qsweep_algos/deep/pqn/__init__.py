"""PQN: Q(λ) from rollouts, with no replay and no target network."""
