"""The adapter for off-policy algorithms: it replaces the rewards of each batch that the replay buffer samples."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer

from ...common.batches import Pairs
from ...common.spaces import as_parts, from_parts
from ...demos.cloning import model_actions, model_inputs
from .absorbing import Ending
from .reward import BaseReward, StepReader


def check_replay_buffer(buffer: Any) -> None:
    if isinstance(buffer, HerReplayBuffer):
        raise ValueError(
            "A learned reward cannot be used with HerReplayBuffer, which computes the task's reward for the goals "
            "that it substitutes. Use the default replay buffer."
        )
    if not isinstance(buffer, ReplayBuffer):
        raise ValueError(
            f"A learned reward cannot read the steps in a {type(buffer).__name__}. Derive it from SB3's ReplayBuffer."
        )


class ReplayAdapter:
    """The buffer keeps the task's rewards. Each sample gets those of the learned reward as it is at that moment.

    While the buffer samples, its `rewards` array is replaced by an object that computes the entries that are read.
    So the buffer's own code still chooses the steps and sums n-step returns.
    """

    def __init__(self, reward: BaseReward, every: int, expert_share: float) -> None:
        if every < 1 or not 0 <= expert_share < 1:
            raise ValueError(f"Give every >= 1 and 0 <= expert_share < 1. They are {every} and {expert_share}.")
        self.reward, self.every = reward, every
        check_replay_buffer(self.buffer)
        episodes = reward.demonstrations.episodes
        # Demonstrations hold the task's rewards as they were recorded, if at all, and this run may pay others.
        self.expert_share = 0.0 if reward.task_reward_weight else expert_share
        self.last_expert_steps = np.cumsum([episode["length"] for episode in episodes]) - 1
        self.endings = np.zeros(self.buffer.dones.shape, np.int8)  # an `Ending` for each step in the buffer
        self.untrained_steps = 0
        self.task_squares = np.zeros(2)  # the sum of the task's squared rewards, and their number

    @property
    def buffer(self) -> Any:
        return self.reward.model.replay_buffer

    def on_training_start(self) -> None:
        if self.endings.shape != self.buffer.dones.shape:  # `load_replay_buffer` has brought another buffer
            self.endings = np.zeros(self.buffer.dones.shape, np.int8)
        self.buffer.sample = _Override(self.buffer, self._sample)

    def on_training_end(self) -> None:
        del self.buffer.sample

    def on_step(self, step: dict[str, Any]) -> None:
        """`step` holds the local variables of SB3's `collect_rollouts`. The buffer is about to store that step."""
        normaliser, odds = self.reward.model.get_vec_normalize_env(), self.reward.ending_odds
        task_rewards = step["rewards"] if normaliser is None else normaliser.get_original_reward()
        self.task_squares += np.square(task_rewards, dtype=float).sum(), len(task_rewards)
        self.endings[self.buffer.pos] = odds.classify(step["dones"], step["infos"])
        odds.count(self.endings[self.buffer.pos])
        self.untrained_steps += len(task_rewards)

    def on_rollout_end(self, step: dict[str, Any]) -> None:
        n_batches, self.untrained_steps = divmod(self.untrained_steps, self.every)
        if n_batches:
            self.reward.train_on_replay(self._steps(), n_batches)

    def _sample(self, *arguments: Any, **keywords: Any) -> Any:
        buffer, computed = self.buffer, _ComputedArray(self.buffer.rewards, self._stored_steps_rewards)
        with ExitStack() as stack:
            stack.enter_context(_set_for_now(buffer, "rewards", computed))
            if (normaliser := self.reward.model.get_vec_normalize_env()) is not None:
                stack.enter_context(_set_for_now(normaliser, "norm_reward", False))  # it knows the task's reward only
            samples = type(buffer).sample(buffer, *arguments, **keywords)
        if not computed.was_read:
            raise ValueError(f"{type(buffer).__name__}.sample must read self.rewards for a learned reward to work.")
        self._insert_expert_steps(samples)
        n_minibatches, rest = divmod(len(samples.actions), self.reward.model.batch_size)
        if n_minibatches > 1 and not rest:  # the model will split the samples, and each part needs its expert steps
            order = th.arange(len(samples.actions)).view(-1, n_minibatches).T.flatten()
            return type(samples)(*(None if part is None else _select(part, order) for part in samples))
        return samples

    def _stored_steps_rewards(self, rows: np.ndarray, task_rewards: np.ndarray) -> np.ndarray:
        reward, buffer = self.reward, self.buffer
        is_terminal = _take(buffer.dones, rows) > _take(buffer.timeouts, rows)  # the model adds no value after these
        endings = _take(self.endings, rows)
        endings[is_terminal & (endings == Ending.NONE)] = Ending.TERMINATED  # stored before this callback ran
        log_odds = reward.ending_odds.log_odds(endings)
        # With `handle_timeout_termination=False` a truncation is terminal too. It gets the value of going on.
        log_odds[endings == Ending.TRUNCATED] = 0
        return self._mix(reward.rewards_with_endings(self._steps(), rows, log_odds, is_terminal), task_rewards)

    def _mix(self, rewards: np.ndarray, task_rewards: np.ndarray) -> np.ndarray:
        """A learned reward is of the order of 1, and so is the task's in units of its root mean square."""
        weight, (squares, count) = self.reward.task_reward_weight, self.task_squares
        return (1 - weight) * rewards + weight * task_rewards / (math.sqrt(squares / count) if squares else 1.0)

    def _insert_expert_steps(self, samples: Any) -> None:
        """Overwrite the first samples with demonstrated steps, so that the critic learns what those lead to."""
        model, demonstrations = self.reward.model, self.reward.demonstrations
        indices = np.random.randint(len(demonstrations), size=int(self.expert_share * len(samples.actions)))
        indices = indices[~np.isin(indices, self.last_expert_steps)]  # not all formats say whether these are terminal
        if not (size := len(indices)):
            return
        steps = demonstrations.read(indices)
        actions = model_actions(model, steps.actions)
        stored_actions = model.policy.scale_action(actions) if isinstance(model.action_space, spaces.Box) else actions
        _overwrite(samples.observations, model_inputs(model, steps.observations))
        _overwrite(samples.next_observations, model_inputs(model, demonstrations.read(indices + 1).observations))
        _overwrite(samples.actions, stored_actions)
        samples.dones[:size] = 0
        if getattr(samples, "discounts", None) is not None:
            samples.discounts[:size] = model.gamma
        expert = StepReader(
            size,
            lambda rows: (
                _select(samples.observations, rows),
                th.as_tensor(actions[rows.numpy()], device=model.device),
            ),
            lambda rows: _select(samples.next_observations, rows),
        )
        rewards, _ = self.reward.rewards(expert, np.arange(size), np.zeros(size, np.float32))
        _overwrite(samples.rewards, rewards)

    def _steps(self) -> StepReader:
        return StepReader(self.buffer.size() * self.buffer.n_envs, self._pairs, self._next_observations)

    def _pairs(self, rows: th.Tensor) -> Pairs:
        model, actions = self.reward.model, _take(self.buffer.actions, rows.numpy())
        if isinstance(model.action_space, spaces.Box):  # the buffer holds them scaled to [-1, 1]
            actions = model.policy.unscale_action(actions.reshape(-1, *model.action_space.shape))
        return self._observations(self.buffer.observations, rows.numpy()), th.as_tensor(actions, device=model.device)

    def _next_observations(self, rows: th.Tensor) -> Any:
        buffer = self.buffer
        if buffer.optimize_memory_usage:
            return self._observations(buffer.observations, (rows.numpy() + buffer.n_envs) % buffer.dones.size)
        return self._observations(buffer.next_observations, rows.numpy())

    def _observations(self, arrays: Any, rows: np.ndarray) -> Any:
        model = self.reward.model
        observations = from_parts({key: _take(array, rows) for key, array in as_parts(arrays).items()})
        if (normaliser := model.get_vec_normalize_env()) is not None:
            observations = normaliser.normalize_obs(observations)
        return from_parts(
            {key: th.as_tensor(part, device=model.device) for key, part in as_parts(observations).items()}
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "endings": self.endings[: self.buffer.size()].copy(),
            "untrained_steps": self.untrained_steps,
            "task_squares": self.task_squares.copy(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.endings[: len(state["endings"])] = state["endings"]
        self.untrained_steps, self.task_squares = state["untrained_steps"], state["task_squares"].copy()


@contextmanager
def _set_for_now(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def _overwrite(batch: Any, values: Any) -> None:
    """Copy `values` over the first rows of a tensor, or of each tensor in a dict."""
    for key, part in as_parts(batch).items():
        rows = th.as_tensor(as_parts(values)[key])
        part[: len(rows)] = rows.reshape(-1, *part.shape[1:])


def _select(observations: Any, rows: th.Tensor) -> Any:
    return from_parts({key: part[rows] for key, part in as_parts(observations).items()})


def _take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return these rows of a (buffer_size, n_envs, ...) array."""
    return array[np.divmod(rows, array.shape[1])]


class _ComputedArray:
    """Stands in for a (buffer_size, n_envs) array. Indexing it returns `compute(rows, the stored entries)`."""

    def __init__(self, stored: np.ndarray, compute: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
        self.stored, self.compute, self.was_read = stored, compute, False

    def __getitem__(self, index: Any) -> np.ndarray:
        self.was_read = True
        positions, envs = np.broadcast_arrays(*np.indices(self.stored.shape, sparse=True))
        rows = positions[index] * self.stored.shape[1] + envs[index]
        return self.compute(rows.ravel(), self.stored[index].ravel()).reshape(rows.shape).astype(np.float32)


class _Override:
    """Takes the place of a buffer's `sample` method. A pickle of the buffer, as by `save_replay_buffer`, omits it."""

    def __init__(self, buffer: ReplayBuffer, sample: Callable[..., Any]) -> None:
        self.buffer, self.sample = buffer, sample

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.sample(*arguments, **keywords)

    def __reduce__(self) -> tuple:
        return getattr, (self.buffer, "sample")  # runs before the buffer's attributes are set, and finds the method
