"""Seconds until GAIL closes 90% of the gap from random to expert on Pendulum: ours, and the imitation library's.

Needs the imitation extra. Both learn from the same five episodes on one thread, and are checked on the same
validation episodes at the same steps. Neither start-up nor those checks are timed. Ours has its default plan, which
clone nothing; neither policy's observations are normalised.
The peer gets the same PPO plan, and a discriminator of the same size and number of updates.
"""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import stable_baselines3 as sb3
import torch as th
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data.types import Transitions
from imitation.rewards.reward_nets import BasicRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm

import manege
from manege.training.build.models import build_model
from manege.training.common.seeds import first_seed
from manege.training.config.resolve import resolve
from manege.training.evaluation.episodes import play_episodes
from manege.training.evaluation.predictors import RandomPolicy

ENV = "Pendulum-v1"
CHECK_EVERY = 4096
MAX_STEPS = 50 * CHECK_EVERY

Learner = tuple[Any, Callable[[], Any]]  # a model, and what trains it for CHECK_EVERY more steps


def ours(demos: manege.Demonstrations, seed: int) -> Learner:
    plan = resolve("ppo_gail", ENV)
    model = build_model(plan, manege.make_vec_env(ENV, plan.run.n_envs), th.device("cpu"), seed)
    run: Any = SimpleNamespace(model=model, demonstrations=demos)
    callbacks: list[Any] = [method.make_callback(run) for method in plan.methods]
    return model, lambda: model.learn(CHECK_EVERY, callbacks, reset_num_timesteps=False)


def peer(demos: manege.Demonstrations, seed: int) -> Learner:
    plan = resolve("ppo_gail", ENV)
    algo, venv = plan.settings.algo, manege.make_vec_env(ENV, plan.run.n_envs)
    keys = ("n_steps", "batch_size", "n_epochs", "learning_rate", "gamma", "gae_lambda", "ent_coef")
    shared = {key: algo[key] for key in keys}
    model = sb3.PPO("MlpPolicy", venv, seed=seed, policy_kwargs=algo["policy_kwargs"], **shared)
    rows = np.arange(len(demos))
    steps, (following, dones) = demos.read(rows), demos.read_following(rows)
    trainer = GAIL(
        demonstrations=Transitions(steps.observations, steps.actions, np.array([{}] * len(rows)), following, dones),
        demo_batch_size=algo["gail_batch_size"],
        n_disc_updates_per_round=round(algo["gail_epochs"] * len(demos) / algo["gail_batch_size"]),
        disc_opt_kwargs={"lr": algo["gail_learning_rate"]},
        venv=venv,
        gen_algo=model,
        reward_net=BasicRewardNet(
            venv.observation_space, venv.action_space, hid_sizes=(64, 64), normalize_input_layer=RunningNorm
        ),
        custom_logger=logger.configure("peer-logs", []),
    )
    return model, lambda: trainer.train(CHECK_EVERY)


def mean_return(player: Any, purpose: str, episodes: int) -> float:
    played = play_episodes(player, manege.make_vec_env(ENV, episodes), episodes, first_seed(0, purpose))
    return float(np.mean([episode["return"] for episode in played]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("expert", help="a run that swings Pendulum up")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    expert = manege.load_policy(arguments.expert)
    th.set_num_threads(1)
    ends = {}
    for purpose, episodes in (("validation", 30), ("test", 100)):
        random = RandomPolicy(manege.make_vec_env(ENV, episodes), seed=0)
        ends[purpose] = [mean_return(player, purpose, episodes) for player in (random, expert)]

    def gap_closed(model: Any, purpose: str, episodes: int) -> float:
        worst, best = ends[purpose]
        return (mean_return(model, purpose, episodes) - worst) / (best - worst)

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        manege.run_evaluation(expert, episodes=5, record="demos")
        demos = manege.Demonstrations("demos")
        learners: dict[str, Callable[[int], Learner]] = {
            "ours": lambda seed: ours(demos, seed),
            "imitation's": lambda seed: peer(demos, seed),
        }
        for seed in range(arguments.seeds):
            for name, make in learners.items():
                (model, learn), seconds, reached = make(seed), 0.0, False
                while not reached and model.num_timesteps < MAX_STEPS:
                    began = time.perf_counter()
                    with contextlib.redirect_stderr(io.StringIO()):  # the peer's progress bars
                        learn()
                    seconds += time.perf_counter() - began
                    reached = gap_closed(model, "validation", 30) >= 0.9
                print(
                    f"seed {seed}, {name:11} {'reached' if reached else 'missed'} in {seconds:5.1f} s and "
                    f"{model.num_timesteps:7,} steps; on test episodes {gap_closed(model, 'test', 100):.0%}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
