"""Gymnasium environments stepped in turn, whose state can be saved if they offer it."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.vec_env import DummyVecEnv

# Gymnasium's wrappers that remember nothing on which learning depends. Each name begins those of a family.
_STATELESS = (
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "Clip",
    "Rescale",
    "Flatten",
    "Filter",
    "Gray",
    "Resize",
    "Reshape",
    "Dtype",
    "Transform",
)


class GymVecEnv(DummyVecEnv):
    """An environment offers its state through `state_dict` and `load_state_dict`. So may each of its wrappers.

    A wrapper whose class sets `saves_inner_state` answers for all inside it.
    """

    def state_dict(self) -> dict[str, Any] | None:
        """None if the simulator, or a wrapper that may have state, cannot save itself."""
        if not all(_can_save(layer) for env in self.envs for layer in _layers(env)):
            return None
        states = [[_layer_state(layer) for layer in _layers(env)] for env in self.envs]
        # The last layer is the simulator. One in another process has the method, and gives None.
        return None if any(layers[-1] is None for layers in states) else {"envs": states}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for env, saved_layers in zip(self.envs, state["envs"]):
            for layer, saved in zip(_layers(env), saved_layers):
                if isinstance(layer, TimeLimit):
                    layer._elapsed_steps = saved
                elif saved is not None:
                    layer.load_state_dict(saved)


def _layers(env: Any) -> Iterator[Any]:
    while isinstance(env, gym.Wrapper) and not getattr(type(env), "saves_inner_state", False):
        yield env
        env = env.env
    yield env


def _can_save(layer: Any) -> bool:
    kind = type(layer)
    is_stateless = kind.__module__.startswith("gymnasium.wrappers") and kind.__name__.startswith(_STATELESS)
    return is_stateless or isinstance(layer, TimeLimit) or hasattr(kind, "state_dict")


def _layer_state(layer: Any) -> Any:
    if isinstance(layer, TimeLimit):
        return layer._elapsed_steps
    # Asked of the class, since the wrappers of Gymnasium 0.29 pass unknown attributes inwards.
    return layer.state_dict() if hasattr(type(layer), "state_dict") else None
