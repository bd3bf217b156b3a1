"""Makes agents into RLlib algorithms, and RLlib algorithms into agents."""
