"""Q-learning and soft Q-learning with tables. Numba is imported only once an agent is built."""

__all__: list[str] = []
