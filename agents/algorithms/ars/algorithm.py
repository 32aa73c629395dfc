"""sb3-contrib's ARS, with its candidates evaluated in parallel and a point between updates at which to save."""

import copy
from collections import deque
from typing import Any

import numpy as np
import sb3_contrib
import torch as th
from stable_baselines3.common.callbacks import BaseCallback

from ...common.spaces import as_parts, from_parts


class ARS(sb3_contrib.ARS):
    """sb3-contrib's ARS runs one candidate at a time in all environments, and discards the extra episodes."""

    weights: Any

    def _do_one_update(self, callback: BaseCallback, async_eval: Any) -> None:
        callback.on_rollout_start()  # sb3-contrib calls it after drawing the update's noise, which is too late to save
        # sb3-contrib keeps a copy of the weights, which would overwrite any that were loaded into the policy.
        self.weights = th.nn.utils.parameters_to_vector(self.policy.parameters()).detach()
        super()._do_one_update(callback, async_eval)

    def evaluate_candidates(self, candidate_weights: th.Tensor, callback: BaseCallback, async_eval: Any) -> th.Tensor:
        """Each candidate's return, summed over its episodes. An environment whose episode ends takes the next in line.

        A VecEnv steps all its environments together, so some idle at the end. Their steps are not counted.
        """
        if async_eval is not None:
            return super().evaluate_candidates(candidate_weights, callback, async_eval)
        assert self.env is not None
        waiting = deque(np.repeat(np.arange(self.pop_size), self.n_eval_episodes).tolist())  # one entry an episode
        policies = [copy.deepcopy(self.policy) for _ in range(min(self.n_envs, len(waiting)))]
        running: dict[int, int] = {}  # the candidate in each environment that is not idle

        def assign_next(env: int) -> None:
            running.pop(env, None)
            if waiting:
                running[env] = waiting.popleft()
                policies[env].load_from_vector(candidate_weights[running[env]].cpu().numpy())

        for env in range(len(policies)):
            assign_next(env)
        returns, normaliser = np.zeros(self.pop_size), self.get_vec_normalize_env()
        self.ep_info_buffer = deque()  # the log shows the mean over this update's episodes
        new_obs: Any = self.env.reset()
        while running:
            actions = [_act(policies[min(env, len(policies) - 1)], new_obs, env) for env in range(self.n_envs)]
            new_obs, rewards, dones, infos = self.env.step(np.array(actions))
            self.num_timesteps += len(running)
            callback.update_locals(locals())
            callback.on_step()
            counted = list(running)
            self._update_info_buffer([infos[env] for env in counted], dones[counted])
            unscaled = rewards if normaliser is None else normaliser.get_original_reward()
            for env in counted:
                returns[running[env]] += unscaled[env] + self.alive_bonus_offset
                if dones[env]:
                    assign_next(env)
        callback.on_rollout_end()
        return th.as_tensor(returns, dtype=th.float32, device=self.device)


def _act(policy: Any, observations: Any, env: int) -> np.ndarray:
    row = from_parts({key: part[env : env + 1] for key, part in as_parts(observations).items()})
    return policy.predict(row, deterministic=True)[0][0]
