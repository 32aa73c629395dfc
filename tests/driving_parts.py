"""A user's own driving rewards and observations, sound and faulty."""

import numpy as np
from gymnasium import spaces

FIELDS = [
    *("steps", "position_m", "yaw_rad", "velocity_mps", "speed_mps", "size_m", "control", "previous_control"),
    *("route_offset_m", "heading_error_rad", "route_covered_m", "route_length_m", "progress_m", "lane_width_m"),
    *("in_junction", "outside_lanes"),
    *("speed_limit_mps", "light_m", "light_is_yellow", "stop_sign_m", "collided", "hit_vehicle"),
    *("hit_walker", "ran_red_light", "ran_stop_sign", "terminated", "truncated", "reward"),
]


class Spy:
    """Keeps all that the state showed after each step, and at each start of an episode."""

    def __init__(self):
        self.seen, self.starts = [], []

    def reset(self, state, indices):
        self.starts.append(self.read(state) | {"indices": indices.tolist()})

    def __call__(self, state):
        self.seen.append(self.read(state))
        return state.reward

    def read(self, state):
        return {name: getattr(state, name) for name in FIELDS} | {
            "terms": dict(state.reward_terms),
            "actors": state.nearest_actors(3),
            "route": state.route_ahead([0, 10.5, 1e6]),
            "crashed": state.ended_by("collision", "off_route"),
            "timed_out": state.ended_by("timed_out"),
            "noise": state.uniform(50),
        }


def per_step(state):
    return np.ones(state.n_envs)


def doubled(state):
    return 2 * state.reward


class Listed:
    """Its memory is a list, so it saves that itself."""

    def __init__(self, n_envs):
        self.totals = [0.0] * n_envs

    def __call__(self, state):
        self.totals = (np.array(self.totals) * 0.9 + state.speed_mps).tolist()
        return np.array(self.totals)

    def state_dict(self):
        return {"totals": self.totals}

    def load_state_dict(self, state):
        self.totals = state["totals"]


class Speed:
    space = spaces.Box(0, 50, (1,))

    def __call__(self, state):
        return state.speed_mps[:, None]


class Picture:
    space = spaces.Box(0, 255, (1, 12, 12), np.uint8)

    def __call__(self, state):
        return (255 * state.uniform(144)).astype(np.uint8).reshape(-1, 1, 12, 12)


def column(state):
    return state.reward[:, None]


def number(state):
    return 1.0


def text(state):
    return state.reward.astype(str)


def nan(state):
    return state.reward + np.nan


def infinite(state):
    return -state.light_m


def late_nan(state):
    return np.where(state.steps > 20, np.nan, 0.0)


def writes(state):
    state.control[:] = 0


def assigns(state):
    state.reward = 0


def misspells(state):
    return state.speed


def unknown_ending(state):
    return state.ended_by("crash")


def two_arguments(state, other):
    return state.reward


class KeepsTheState:
    def reset(self, state, indices):
        self.first = state

    def __call__(self, state):
        return state.speed_mps - self.first.speed_mps


class HalfSaved(Speed):
    def state_dict(self):
        return {}


class Spaceless:
    def __call__(self, state):
        return state.velocity_mps


class Transposed(Speed):
    def __call__(self, state):
        return state.speed_mps[None]


class FloatPicture(Picture):
    def __call__(self, state):
        return super().__call__(state) / 255


class Unbounded(Speed):
    def __call__(self, state):
        return super().__call__(state) + 60


class Counting(Speed):
    calls = 0

    def __call__(self, state):
        self.calls += 1
        return np.full((state.n_envs, 1), self.calls)


shared = Listed(4)
WEIGHT = 0.1
