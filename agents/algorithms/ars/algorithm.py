"""sb3-contrib's ARS, with its candidates spread over the environments, and a pause between updates like the others."""

import copy
from collections import deque
from typing import Any

import numpy as np
import sb3_contrib
import torch as th
from stable_baselines3.common.callbacks import BaseCallback

from ...common.spaces import as_parts, from_parts


class ARS(sb3_contrib.ARS):
    """sb3-contrib's plays one candidate in all environments of a VecEnv, and pays for episodes that it does not use."""

    weights: Any

    def _do_one_update(self, callback: BaseCallback, async_eval: Any) -> None:
        callback.on_rollout_start()  # sb3-contrib calls it after drawing the update's noise, which is too late to save
        # Its copy of the weights would undo any that were loaded into the policy.
        self.weights = th.nn.utils.parameters_to_vector(self.policy.parameters()).detach()
        super()._do_one_update(callback, async_eval)

    def evaluate_candidates(self, candidate_weights: th.Tensor, callback: BaseCallback, async_eval: Any) -> th.Tensor:
        """Each candidate's return, summed over its episodes. An environment whose episode ends takes the next one.

        A VecEnv steps all its environments together. Once none is waiting, the steps of the idle ones are not counted.
        """
        if async_eval is not None:
            return super().evaluate_candidates(candidate_weights, callback, async_eval)
        assert self.env is not None
        waiting = deque(np.repeat(np.arange(self.pop_size), self.n_eval_episodes).tolist())  # a candidate an episode
        policies = [copy.deepcopy(self.policy) for _ in range(min(self.n_envs, len(waiting)))]
        playing: dict[int, int] = {}  # the candidate in each environment that is not idle

        def take_next(env: int) -> None:
            playing.pop(env, None)
            if waiting:
                playing[env] = waiting.popleft()
                policies[env].load_from_vector(candidate_weights[playing[env]].cpu().numpy())

        for env in range(len(policies)):
            take_next(env)
        returns, normaliser = np.zeros(self.pop_size), self.get_vec_normalize_env()
        self.ep_info_buffer = deque()  # the log shows the mean over this update's episodes
        new_obs: Any = self.env.reset()
        while playing:
            actions = [_act(policies[min(env, len(policies) - 1)], new_obs, env) for env in range(self.n_envs)]
            new_obs, rewards, dones, infos = self.env.step(np.array(actions))
            self.num_timesteps += len(playing)
            callback.update_locals(locals())
            callback.on_step()
            counted = list(playing)
            self._update_info_buffer([infos[env] for env in counted], dones[counted])
            unscaled = rewards if normaliser is None else normaliser.get_original_reward()
            for env in counted:
                returns[playing[env]] += unscaled[env] + self.alive_bonus_offset
                if dones[env]:
                    take_next(env)
        callback.on_rollout_end()
        return th.as_tensor(returns, dtype=th.float32, device=self.device)


def _act(policy: Any, observations: Any, env: int) -> np.ndarray:
    own = from_parts({key: part[env : env + 1] for key, part in as_parts(observations).items()})
    return policy.predict(own, deterministic=True)[0][0]
