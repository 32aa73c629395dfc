"""Small tasks with masks, unusual spaces or wrappers. Each raises at an action that it does not allow."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space


class Legal(gym.Env):
    """Two of six actions are legal at each step, and the higher one pays 1. The observation hints at neither.

    :param by: how the mask is given: "method", "info", or the name of a part of the observation.
    :param gap: the step at which nothing is legal.
    """

    def __init__(self, by="method", gap=None, start=0, shape=(6,)):
        self.by, self.gap, self.start, self.shape = by, gap, start, tuple(shape)
        self.action_space, noise = spaces.Discrete(6, start=start), spaces.Box(-1, 1, (2,), np.float32)
        self.is_observed = by not in ("method", "info")
        self.observation_space = (
            spaces.Dict({"x": noise, by: spaces.Box(0, 1, self.shape)}) if self.is_observed else noise
        )
        if by == "method":
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self._look()

    def step(self, action):
        assert self.mask[action - self.start], "an illegal action"
        reward, self.count = float(action - self.start == np.flatnonzero(self.mask)[-1]), self.count + 1
        observation, info = self._look()
        return observation, reward, False, False, info

    def _look(self):
        self.mask = np.zeros(6, bool)
        self.mask[self.np_random.choice(6, 2, replace=False)] = self.count != self.gap
        x = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        observation = {"x": x, self.by: np.float32(self.mask).reshape(self.shape)} if self.is_observed else x
        return observation, {"action_mask": np.int8(self.mask)} if self.by == "info" else {}

    def state_dict(self):
        return {"count": self.count, "mask": self.mask, "generator": self.np_random.bit_generator.state}

    def load_state_dict(self, state):
        self.count, self.mask, self.np_random.bit_generator.state = state["count"], state["mask"], state["generator"]


class Cells(gym.Env):
    """A game in turns: take a free cell of six. Every game is a draw. `by` is as in `Legal`."""

    side_key, action_space = "side", spaces.Discrete(6)

    def __init__(self, by="method"):
        self.by = by
        mask = {} if by in ("method", "info") else {by: spaces.MultiBinary(6)}
        self.observation_space = spaces.Dict({"side": spaces.Discrete(2)} | mask)
        if by == "method":
            self.action_masks = lambda: self.free

    def reset(self, *, seed=None, options=None):
        self.free = np.ones(6, np.int8)
        return self._look()

    def step(self, action):
        if action != -1:
            assert self.free[action], "an illegal action"
            self.free[action] = 0
        observation, info = self._look()
        return observation, 0.0, not self.free.any(), False, info

    def _look(self):
        parts = {"side": int(self.free.sum()) % 2, self.by: self.free}
        return {key: parts[key] for key in self.observation_space}, {
            "action_mask": self.free
        } if self.by == "info" else {}


class Lanes(gym.Env):
    """Two seats act at once. The first may take only the even actions, and the second only the odd ones."""

    seat_spaces = spaces.Box(0, 1, (1,)), spaces.Discrete(4)
    observation_space, action_space = (batch_space(space, 2) for space in seat_spaces)

    def reset(self, *, seed=None, options=None):
        return np.zeros((2, 1), np.float32), {}

    def step(self, actions):
        assert (np.asarray(actions) % 2).tolist() == [0, 1], "an illegal action"
        return np.zeros((2, 1), np.float32), 0.0, False, False, {}

    def action_masks(self):
        return np.array([[1, 0, 1, 0], [0, 1, 0, 1]], bool)


def _narrow(n):
    return spaces.Discrete(n, dtype=np.int32)


SPACES = {
    "box": lambda: spaces.Box(-1, 1, (2,)),
    "plain": lambda: spaces.Discrete(4),
    "shifted": lambda: spaces.Discrete(3, start=-1),
    "shifted_many": lambda: spaces.MultiDiscrete([3, 3], start=[-1, 5]),
    "narrow": lambda: _narrow(3),
    "narrow_many": lambda: spaces.MultiDiscrete([3, 2], np.int32),
    "grid": lambda: spaces.MultiDiscrete([[2, 3], [4, 2]]),
    "bits": lambda: spaces.MultiBinary([2, 2]),
    "whole_numbers": lambda: spaces.Box(-3, 3, (2,), np.int32),
    "with_whole_numbers": lambda: spaces.Dict(x=SPACES["whole_numbers"]()),
    "scalar": lambda: spaces.Box(-1, 1, ()),
    "unbounded": lambda: spaces.Box(-np.inf, np.inf, (2,)),
    "small_image": lambda: spaces.Box(0, 255, (7, 7, 3), np.uint8),
    "with_small_image": lambda: spaces.Dict(image=SPACES["small_image"](), choice=SPACES["shifted"]()),
    "image": lambda: spaces.Box(0, 255, (36, 36, 3), np.uint8),
    "with_image": lambda: spaces.Dict(image=SPACES["image"](), x=SPACES["box"]()),
    "text": lambda: spaces.Dict(word=spaces.Text(4), x=SPACES["box"]()),
    "nested": lambda: spaces.Dict(inner=spaces.Dict(a=SPACES["shifted"](), b=SPACES["box"]())),
    "pair": lambda: spaces.Tuple([SPACES["shifted"](), spaces.MultiBinary(2)]),
    "sequence": lambda: spaces.Dict(items=spaces.Sequence(spaces.Discrete(2)), x=SPACES["box"]()),
}


class AnySpaces(gym.Env):
    """Random observations of one of `SPACES`, and actions of another."""

    def __init__(self, sees="box", acts="box"):
        self.observation_space, self.action_space = SPACES[sees](), SPACES[acts]()

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is outside {self.action_space}"
        return self.observation_space.sample(), 0.0, False, False, {}


class Echo(gym.Env):
    """Repeat a cue of -1, 0 or 1, for a reward of 1. It reports success only when the last answer is right."""

    observation_space = action_space = spaces.Discrete(3, start=-1)

    def __init__(self, prize=1.0):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(-1, 2))
        return self.cue, {}

    def step(self, action):
        is_right, self.cue = action == self.cue, int(self.np_random.integers(-1, 2))
        return self.cue, self.prize * is_right, False, False, {"is_success": True} if is_right else {}

    def expert_action(self):
        return self.cue


class Mirrored(gym.ObservationWrapper):
    def observation(self, observation):
        return -observation


class Reversed(gym.ObservationWrapper):
    def observation(self, observation):
        return observation[..., ::-1].copy()


class Taxed(gym.RewardWrapper):
    def reward(self, reward):
        return reward - 0.01


class Twice(gym.Wrapper):
    def step(self, action):
        first, (observation, second, *rest) = self.env.step(action)[1], self.env.step(action)
        return observation, first + second, *rest


class Halves(gym.ActionWrapper):
    """Three of `Legal`'s six actions."""

    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.Discrete(3)

    def action(self, action):
        return 2 * action


class Lives(gym.Wrapper):
    """Ends its own episode every third step, and lets the task's go on, as SB3's EpisodicLifeEnv does."""

    is_over = True

    def reset(self, **kwargs):
        if self.is_over:
            self.observation, _ = self.env.reset(**kwargs)
        self.count, self.is_over = 0, False
        return self.observation, {}

    def step(self, action):
        self.observation, reward, terminated, truncated, info = self.env.step(action)
        self.count, self.is_over = self.count + 1, terminated or truncated
        return self.observation, reward / 100, terminated or self.count == 3, truncated, info


class Counter(gym.Env):
    """Counts its steps in one array and one info, which it changes in place."""

    observation_space, action_space = spaces.Box(0, 9, (1,), np.float32), spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self):
        self.count, self.info = np.zeros(1, np.float32), {}

    def reset(self, *, seed=None, options=None):
        self.count[:] = self.info["count"] = 0
        return self.count, self.info

    def step(self, action):
        self.count += 1
        self.info["count"] += 1
        return self.count, 1.0, False, False, self.info


for task, steps in ((Legal, 8), (Cells, None), (Lanes, 4), (AnySpaces, 4), (Echo, 8), (Counter, 8)):
    gym.register(f"{task.__name__}-v0", task, max_episode_steps=steps, disable_env_checker=True)
