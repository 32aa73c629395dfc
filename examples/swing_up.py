"""A planner with your own dynamics and cost. It needs no training; as a run, from this folder:

    manege-train --algo mpc --env Pendulum-v1 -n 200 --set algo.problem_class=swing_up:SwingUp algo.horizon=20

Prints: Mean return ...
"""

import torch as th
from stable_baselines3.common.evaluation import evaluate_policy
from torch import Tensor

import manege

STEP_S = 0.05


class SwingUp(manege.ControlProblem):
    """A state is Pendulum's observation: the cosine and the sine of its angle from upright, and its rate."""

    def dynamics(self, states: Tensor, actions: Tensor) -> Tensor:
        cos, sin, rate = states.unbind(-1)
        rate = (rate + STEP_S * (15 * sin + 3 * actions[..., 0])).clamp(-8, 8)
        angle = th.atan2(sin, cos) + STEP_S * rate
        return th.stack([angle.cos(), angle.sin(), rate], dim=-1)

    def cost(self, states: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        cos, sin, rate = states.unbind(-1)
        return th.atan2(sin, cos) ** 2 + 0.1 * rate**2 + 0.001 * actions[..., 0] ** 2


if __name__ == "__main__":
    venv = manege.make_vec_env("Pendulum-v1", n_envs=8, seed=0)
    policy = manege.MPCPolicy(
        venv.observation_space, venv.action_space, problem_class=SwingUp, horizon=20, n_candidates=200, rounds=2
    )
    print(f"Mean return {evaluate_policy(policy, venv, n_eval_episodes=8)[0]:.0f}; at random, about -1200")
