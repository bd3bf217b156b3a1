"""A one-file DQN in CleanRL's style, which knows nothing of qsweep. own_script.yaml sweeps it."""

import argparse
import copy
import random
from collections import deque

import gymnasium as gym
import numpy as np
import torch
from tensorboardX import SummaryWriter
from torch import nn

GAMMA, BATCH_SIZE, WARMUP_STEPS, TRAIN_PERIOD, TARGET_PERIOD = 0.99, 64, 500, 4, 200


def main(args: argparse.Namespace) -> None:
    random.seed(args.seed)
    torch.manual_seed(args.seed)
    writer = SummaryWriter(f"runs/{args.env_id}__{args.seed}", flush_secs=5)
    env = gym.wrappers.FlattenObservation(gym.make(args.env_id))
    env = gym.wrappers.RecordEpisodeStatistics(env)
    inputs, actions = env.observation_space.shape[0], env.action_space.n
    q_network = nn.Sequential(
        nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, actions)
    )
    target_network = copy.deepcopy(q_network)
    optimizer = torch.optim.Adam(q_network.parameters(), lr=args.learning_rate)
    replay = deque(maxlen=20_000)

    observation, _ = env.reset(seed=args.seed)
    for step in range(1, args.total_timesteps + 1):
        if random.random() < max(0.05, 1 - 2 * step / args.total_timesteps):
            action = random.randrange(actions)
        else:
            action = q_network(torch.tensor(observation).float()).argmax().item()
        following, reward, terminated, truncated, info = env.step(action)
        replay.append((observation, action, reward, following, terminated))
        observation = following
        if terminated or truncated:
            print(f"step {step}: return {info['episode']['r']}")
            writer.add_scalar("charts/episodic_return", info["episode"]["r"], step)
            observation, _ = env.reset()

        if step >= WARMUP_STEPS and step % TRAIN_PERIOD == 0:
            columns = zip(*random.sample(replay, BATCH_SIZE), strict=True)
            s, a, r, s_next, ended = (torch.tensor(np.array(c, np.float32)) for c in columns)
            with torch.no_grad():
                target = r + GAMMA * (1 - ended) * target_network(s_next).amax(1)
            loss = nn.functional.mse_loss(q_network(s)[range(BATCH_SIZE), a.long()], target)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if step % TARGET_PERIOD == 0:
            target_network.load_state_dict(q_network.state_dict())
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env-id", default="CartPole-v1")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--total-timesteps", type=int, default=20_000)
    parser.add_argument("--learning-rate", type=float, default=1e-3)
    main(parser.parse_args())
