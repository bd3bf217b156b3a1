"""Q-learning as one would write it without qsweep: ε = 0.3, α = n^-0.8, γ = 0.99, random ties.

`python -m benchmarks.tabular_peers NAME` prints steps per CPU-second and the final largest Q.
"""

import sys
import time

import gymnasium as gym
import numpy as np

ENV, SEEDS, GAMMA, EPSILON, POWER = "FrozenLake8x8-v1", 32, 0.99, 0.3, 0.8


def gymnasium_loop(steps: int = 300_000) -> tuple[float, float]:
    env, random = gym.make(ENV), np.random.default_rng(0)
    q, visits = np.zeros((64, 4)), np.zeros((64, 4))
    state, _ = env.reset(seed=0)
    began = time.process_time()
    for _ in range(steps):
        row = q[state]
        # An untouched row is the only tie worth a peer's time.
        explores = random.random() < EPSILON or not row[greedy := row.argmax()]
        action = random.integers(4) if explores else greedy
        following, reward, terminated, truncated, _ = env.step(action)
        visits[state, action] += 1
        target = reward + (0 if terminated else GAMMA * q[following].max())
        row[action] += visits[state, action] ** -POWER * (target - row[action])
        state = env.reset()[0] if terminated or truncated else following
    return steps / (time.process_time() - began), q.max()


def jax_scan(bulk_random: bool, steps: int = 20_000, calls: int = 20) -> tuple[float, float]:
    """`vmap` over seeds of a `scan` over steps, in float32, on the env's table of outcomes."""
    import jax
    import jax.numpy as jnp

    env = gym.make(ENV)
    # Each pair has three equally likely outcomes, or one.
    table = np.array([[(row * 3)[:3] for row in s.values()] for s in env.unwrapped.P.values()])
    nexts, rewards = jnp.array(table[..., 1], jnp.int32), jnp.array(table[..., 2], jnp.float32)
    ends, limit = jnp.array(table[..., 3], bool), env.spec.max_episode_steps

    def step(carry, random):
        q, visits, state, length = carry
        u = random if bulk_random else jax.random.uniform(random, (3,))
        tied = q[state] == q[state].max()
        greedy = (jnp.cumsum(tied) <= u[1] * tied.sum()).sum()
        action = jnp.where(u[0] < EPSILON, (u[1] * 4).astype(jnp.int32), greedy)
        outcome = state, action, (u[2] * 3).astype(jnp.int32)
        following, terminated = nexts[outcome], ends[outcome]
        visits = visits.at[state, action].add(1)
        target = rewards[outcome] + jnp.where(terminated, 0, GAMMA * q[following].max())
        q = q.at[state, action].add(visits[state, action] ** -POWER * (target - q[state, action]))
        over = terminated | (length + 1 == limit)
        return (q, visits, jnp.where(over, 0, following), jnp.where(over, 0, length + 1)), None

    @jax.jit
    @jax.vmap
    def run(carry, key):
        random = (
            jax.random.uniform(key, (steps, 3)) if bulk_random else jax.random.split(key, steps)
        )
        return jax.lax.scan(step, carry, random)[0]

    keys = jax.random.split(jax.random.key(0), (calls + 1, SEEDS))
    zeros, counters = jnp.zeros((SEEDS, 64, 4)), jnp.zeros(SEEDS, jnp.int32)
    carry = jax.block_until_ready(run((zeros, zeros, counters, counters), keys[0]))  # compiles
    began = time.process_time()
    for key in keys[1:]:
        carry = jax.block_until_ready(run(carry, key))
    return SEEDS * steps * calls / (time.process_time() - began), float(carry[0].max((1, 2)).mean())


PEERS = {
    "loop": gymnasium_loop,
    "jax": lambda: jax_scan(bulk_random=False),
    "jax-bulk": lambda: jax_scan(bulk_random=True),
}

if __name__ == "__main__":
    print(*PEERS[sys.argv[1]]())
