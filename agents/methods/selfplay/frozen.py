"""A frozen copy of a model's policy, for use as an opponent."""

import copy
import inspect
from typing import Any

import numpy as np
from torch import nn

from ...common.model_spaces import space_map_of
from ...common.spaces import as_parts


class FrozenPolicy:
    """Takes raw observations, and normalises them with the statistics from when it was copied."""

    def __init__(self, model: Any) -> None:
        # Skip the optimisers, and copy distributions shallowly: they hold a graph, which deepcopy refuses.
        memo: dict[int, Any] = {}
        for module in model.policy.modules():
            if hasattr(module, "optimizer"):
                memo[id(module.optimizer)] = None
            if hasattr(module, "action_dist"):
                memo[id(module.action_dist)] = copy.copy(module.action_dist)
        self.policy = copy.deepcopy(model.policy, memo).requires_grad_(False)
        for module in self.policy.modules():
            if isinstance(module, nn.LSTM):
                module.flatten_parameters()  # or cuDNN would compact the copied weights at each call
        self.normaliser = copy.deepcopy(model.get_vec_normalize_env())  # SB3 leaves the VecEnv out of the copy
        self.space_map = space_map_of(model)
        self.takes_masks = "action_masks" in inspect.signature(model.policy.predict).parameters

    def predict(
        self, observations: Any, memory: Any, episode_starts: np.ndarray, masks: np.ndarray | None = None
    ) -> tuple[np.ndarray, Any]:
        if self.space_map is not None:
            observations = self.space_map.observations(observations)
        if self.normaliser is not None:
            observations = self.normaliser.normalize_obs(observations)
        options = {"action_masks": masks} if self.takes_masks else {}
        actions, memory = self.policy.predict(observations, memory, episode_starts, deterministic=False, **options)
        return actions if self.space_map is None else self.space_map.actions_for_task(actions), memory

    def _moments(self) -> dict[str, Any]:
        return as_parts(self.normaliser.obs_rms) if self.normaliser is not None and self.normaliser.norm_obs else {}

    def state_dict(self) -> dict[str, Any]:
        moments = {key: dict(vars(moments)) for key, moments in self._moments().items()}
        return {"weights": self.policy.state_dict(), "moments": moments}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.policy.load_state_dict(state["weights"])
        for key, moments in self._moments().items():
            vars(moments).update(state["moments"][key])
