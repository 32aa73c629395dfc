"""Running any algorithm with any methods on a tiny task that suits them. Importing this registers the tasks."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from commands import DRIVE, final_state, learned, train
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

import manege
from manege.training.config.algo import missing_capabilities
from manege.training.config.resolve import resolve
from manege.training.registry import ALGORITHM_NAMES, COMBINATIONS, builtin_methods, find_algorithm

ALGORITHMS = [name for name in ALGORITHM_NAMES if name not in COMBINATIONS]
METHODS = {method.name: method for method in builtin_methods()}


class Echo(gym.Env):
    """Repeat one of three cues, five times, alone or against a second seat. `wage` scales the reward."""

    episode_kinds = ("any cue", "first cue")  # on which an episode starts

    def __init__(self, continuous=False, seats=1, wage=1.0):
        self.continuous, self.seats, self.wage = continuous, seats, wage
        own = spaces.Box(0, 1, (3,)), spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(3)
        if seats == 2:
            self.seat_spaces, own = own, [batch_space(space, 2) for space in own]
        self.observation_space, self.action_space = own

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = self.total = 0
        return self._next(1 if options == {"kind": "first cue"} else 3), {}

    def step(self, action):
        right = np.rint(np.ravel(action) + self.continuous) == self.cues
        gain = float(right[0]) - float(right[1:].sum())
        self.steps, self.total = self.steps + 1, self.total + gain
        is_over = self.steps == 5
        last_info = {"outcome": np.sign(self.total), "kind_passed": self.total > 1}
        return self._next(), self.wage * gain, is_over, False, last_info if is_over else {}

    def _next(self, n_cues=3):
        self.cues = self.np_random.integers(n_cues, size=self.seats)
        return np.eye(3, dtype=np.float32)[self.cues].reshape(self.observation_space.shape)

    def expert_action(self):
        actions = np.float32(self.cues[:, None] - 1) if self.continuous else self.cues
        return actions if self.seats == 2 else actions[0]


class EchoProblem(manege.ControlProblem):
    def dynamics(self, states, actions):
        return states

    def cost(self, states, actions, targets):
        return (actions[..., 0] - (states[..., 2] - states[..., 0])) ** 2


gym.register("SeatedEcho-v0", Echo)

SIZES = {"n_steps": 8, "batch_size": 8, "n_epochs": 1, "buffer_size": 100, "learning_starts": 16, "train_freq": 4}
SIZES |= {"gail_batch_size": 8, "airl_batch_size": 8, "airl_updates": 1, "gail_every": 16, "airl_every": 16}
SIZES |= {"n_delta": 2, "horizon": 1, "n_candidates": 4, "sampler": "learned", "problem_class": "matrix:EchoProblem"}
DISCRETE_ONLY = ("dqn", "qrdqn", "maskable_ppo")
DRIVING_METHODS = ("gan", "mpc")
SWITCHES = {
    "curriculum": "algo.curriculum.stages=[{steps: 60},{env: {wage: 2}}]",
    "league": "algo.league.snapshot_every=32",
    "gan": "algo.gan={pretraining_epochs: 0.2, batch_size: 4, widths: [4,4], critic_widths: [4]}",
}


def flags_for(algorithm, methods):
    """The words of a command, and the keys with spaces in their values."""
    switches = [SWITCHES.get(name, f"algo.{name}=true") for name in methods]
    if algorithm == "bc" and "focus" in methods:  # bc itself plays no episodes
        switches.append("algo.dagger=true")
    if "gan" in methods:
        flags = f"{DRIVE} env.observations=[birdview,cameras,cmd,state,traj,traj_plot] env.time_limit=1"
    elif "mpc" in methods:
        flags = f"{DRIVE} env.observations=[objects] env.time_limit=1"
    elif algorithm in ("dmc", "combination_q"):  # they need features of each action
        flags = "--env toys:Nim-v0 --set algo.side_key=" + ("null" if "league" in methods else "side")
        flags += " algo.policy=nim_partitions:NimPolicy" if algorithm == "combination_q" else ""
        switches = [switch.replace("{env: {wage: 2}}", "{}") for switch in switches]
    else:
        flags = f"--env matrix:SeatedEcho-v0 --set env.continuous={algorithm not in DISCRETE_ONLY} run.demo_episodes=4"
        flags += " env.seats=2" if "league" in methods else ""
    steps = 1024 if algorithm == "bc" else 128
    flags += f" run.threads=1 run.eval_episodes=2 run.eval_every={steps} run.checkpoint_every={steps // 4}"
    return f"--algo {algorithm} {flags} run.keep_checkpoints=99 --n-envs 2 -n {steps} --set", switches


def assert_trains_and_resumes_exactly(algorithm, methods):
    flags, switches = flags_for(algorithm, methods)
    problem = {"algo.problem_class": "matrix:EchoProblem"} if algorithm == "mpc" else {}
    keys = resolve(
        algorithm, "matrix:SeatedEcho-v0", changes=problem | {f"algo.{name}": True for name in methods}
    ).settings.algo
    sizes = [f"algo.{key}={value}" for key, value in SIZES.items() if key in keys]
    sizes += [] if algorithm == "mpc" else ["algo.policy_kwargs.net_arch=[8,8]"]
    assert train(flags, *switches, *sizes, "--run-dir", "run") == 0

    first, _, middle, *_, last = sorted(Path("run").glob("checkpoints/step-*"))
    assert train("--run-dir copy --resume", middle) == 0
    np.testing.assert_equal(final_state("copy"), final_state("run"))
    assert learned("copy") == learned("run")
    parts = final_state("run")["training"]["parts"]
    with_state = [name for name in methods if name != "mpc"]  # the planner takes no part in the updates
    assert all(any(part == f"callback/{name}" or f"{name}/wrapper" in part for part in parts) for name in with_state)
    before, after = (manege.load_policy(path).model.policy.state_dict() for path in (first, last))
    assert any(not weights.equal(after[name]) for name, weights in before.items())


def assert_is_refused(algorithm, method, capsys):
    flags, switches = flags_for(algorithm, [method])
    assert train(flags, *switches, "--run-dir", "run") == 2
    message = capsys.readouterr().err
    assert all(word in message for word in (f"algo.{method}", f"which {algorithm} lacks", *lacking(algorithm, method)))
    assert not Path("run").exists()


def lacking(algorithm, method):
    return missing_capabilities(METHODS[method], find_algorithm(algorithm))


def pairs(work, with_extra=False, quick=()):
    """The pairs that work, or those that do not. Those of an algorithm that is not `quick` are slow tests."""
    return [
        pytest.param(algorithm, name, marks=() if not work or algorithm in quick else pytest.mark.slow)
        for algorithm in ALGORITHMS
        for name, method in METHODS.items()
        if work != bool(lacking(algorithm, name)) and (not work or bool(method.extra) == with_extra)
        if not (algorithm == "mpc" and name in DRIVING_METHODS)  # on that task, `--algo mpc` is a guided ppo_gail
    ]
