"""The planner as an SB3 policy."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor

from ...common.spaces import from_parts, members
from .motion import KINDS, MotionForecaster
from .planning import Noise, in_blocks, states_along, unscale
from .problem import ControlProblem, Forecast, Forecaster
from .samplers import CrossEntropySampler, LearnedSampler, UniformSampler

SAMPLERS = ("uniform", "learned", "cross_entropy")


class MPCPolicy(BasePolicy):
    """A planner: it simulates `n_candidates` sequences of `horizon` actions, and takes the cheapest one's first.

    A deterministic call always draws the same noise, so an observation gives the same action in any batch. The
    attributes `horizon`, `n_candidates` and `sampler` may be changed at any time.

    :param problem_class: a `ControlProblem`, built from the action space and `problem_kwargs`.
    :param forecaster_class: built from the observation space and `forecaster_kwargs`; by default the problem's.
    :param forecast: the `kind` of a `MotionForecaster`.
    :param sampler_kwargs: keywords of `LearnedSampler`.
    :param rounds: the iterations of the cross-entropy sampler.
    :param elite_share: the fraction of an iteration's candidates to which that sampler fits the next.
    :param search_deviation: the smallest standard deviation of the learned sampler's candidates in `predict`.
        Rollouts keep the sampler's own, so this changes nothing that is learned.
    """

    trained_separately = ("forecaster",)  # a curriculum keeps these modules when it reinitialises the policy

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule = lambda _: 3e-4,
        *,
        problem_class: type[ControlProblem],
        problem_kwargs: dict[str, Any] | None = None,
        forecaster_class: type[Forecaster] | None = None,
        forecaster_kwargs: dict[str, Any] | None = None,
        sampler_kwargs: dict[str, Any] | None = None,
        horizon: int = 10,
        n_candidates: int = 1000,
        sampler: str = "cross_entropy",
        forecast: str = "motion",
        rounds: int = 4,
        elite_share: float = 0.1,
        search_deviation: float = 0.0,
        use_sde: bool = False,
    ) -> None:
        super().__init__(observation_space, action_space)
        if not (isinstance(action_space, spaces.Box) and action_space.is_bounded() and len(action_space.shape) == 1):
            raise ValueError(f"a planner needs actions that are a bounded vector, not {action_space}.")
        if sampler not in SAMPLERS or forecast not in KINDS or min(horizon, n_candidates, rounds) < 1 or use_sde:
            raise ValueError(
                f"a planner's sampler is one of {', '.join(SAMPLERS)}, and its forecast one of {', '.join(KINDS)}. "
                "Its horizon, candidates and rounds are at least 1, and it has no use_sde."
            )
        self.horizon, self.n_candidates, self.sampler = horizon, n_candidates, sampler
        self._keywords: dict[str, Any] = {"problem_class": problem_class, "problem_kwargs": problem_kwargs}
        self._keywords |= {"forecaster_class": forecaster_class, "forecaster_kwargs": forecaster_kwargs}
        self._keywords |= {"forecast": forecast, "rounds": rounds, "elite_share": elite_share}
        self._keywords |= {"sampler_kwargs": sampler_kwargs, "search_deviation": search_deviation}
        self.problem = problem_class(action_space, **(problem_kwargs or {}))
        forecaster_class = forecaster_class or problem_class.forecaster_class
        self.forecaster = forecaster_class(observation_space, **(forecaster_kwargs or {}))
        if isinstance(self.forecaster, MotionForecaster):
            self.forecaster.kind = forecast
        elif forecast != "motion":
            raise ValueError(f"the forecast {forecast!r} needs a MotionForecaster. Leave it at 'motion'.")
        self.n_planned = len(self.problem.planned_space.low)
        n_described, n_features = self._check_shapes()
        self.sampler_input_size = n_described + n_features
        self.learned = LearnedSampler(n_described, n_features, self.n_planned, **(sampler_kwargs or {}))
        self.search_deviation = search_deviation
        self.cross_entropy, self.uniform = CrossEntropySampler(rounds, elite_share), UniformSampler()
        self.optimizer = th.optim.Adam(self.learned.parameters(), lr=lr_schedule(1), eps=1e-5)
        self.rollout_sampler: str | None = sampler  # the sampler that `forward` plans with
        self.rollout_scales: Tensor | float = 1.0  # `forward` multiplies each environment's planned action by this
        self.last_sampler_inputs = self.last_sampled = th.empty(0)  # set by `forward`, for the rollout buffer
        self._last_plan: tuple[Forecast, Tensor] | None = None

    def train(self, mode: bool = True) -> "MPCPolicy":
        """The forecaster stays in eval mode, except within its own training."""
        super().train(mode)
        self.forecaster.eval()
        return self

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = ("observation_space", "action_space", "horizon", "n_candidates", "sampler")
        return self._keywords | {name: getattr(self, name) for name in names}

    @th.no_grad()
    def _check_shapes(self) -> tuple[int, int]:
        """Check the shapes that the user's methods return. Returns the sizes of `describe` and of the features."""
        blank = {key: th.zeros(2, *(space.shape or ())) for key, space in members(self.observation_space).items()}
        forecast, memory = _checked_forecast(self.forecaster.eval(), from_parts(blank))
        self.remembers = memory is not None
        states, targets = (part[:, None].expand(-1, 3, -1) for part in (forecast.state, forecast.targets[:, 0]))
        actions, path = th.zeros(2, 3, self.n_planned), forecast.targets[:, [0] * (1 + self.problem.n_steps_beyond)]
        for name, result, shape in (
            ("dynamics", self.problem.dynamics(states, actions), states.shape),
            ("cost", self.problem.cost(states, actions, targets), (2, 3)),
            ("cost_to_go", self.problem.cost_to_go([states], path), (2, 3)),
        ):
            if getattr(result, "shape", None) != shape:
                raise ValueError(
                    f"for 2 environments with 3 candidates, {type(self.problem).__name__}.{name} should return "
                    f"a tensor of shape {tuple(shape)}, not {tuple(getattr(result, 'shape', ()))}."
                )
        return self.problem.describe(states, targets).shape[-1], forecast.features.shape[-1]

    def _forecast(self, observations: Any, memory: Tensor | None) -> tuple[Forecast, Tensor | None]:
        return self.forecaster(observations, self.horizon + self.problem.n_steps_beyond, memory)

    def _plan(self, forecast: Forecast, sampler: str, deterministic: bool, floor: float = 0.0) -> Tensor:
        """The best action sequence for each environment: (n, horizon, size) in [-1, 1]."""
        plan = partial(self.learned.plan, floor=floor) if sampler == "learned" else getattr(self, sampler).plan
        blocks = in_blocks(forecast, self.n_candidates)
        plans = [plan(self.problem, block, self.n_candidates, Noise(deterministic, self.n_planned)) for block in blocks]
        if any(best.costs.isposinf().any() for best in plans):
            warnings.warn("Every candidate's cost is NaN or infinite, so the action is arbitrary.", stacklevel=1)
        return th.cat([best.actions[:, 0] for best in plans])

    def _sampler_inputs(self, forecast: Forecast) -> Tensor:
        described = self.problem.describe(forecast.state[:, None], forecast.targets[:, :1])[:, 0]
        return th.cat([described, forecast.features], dim=1)

    def _act(self, planned: Tensor, forecast: Forecast) -> Tensor:
        return self.problem.act(unscale(self.problem, planned.clamp(-1, 1)), forecast)

    def _decide(self, observations: Any, memory: Tensor | None, deterministic: bool) -> tuple[Tensor, Tensor | None]:
        forecast, memory = self._forecast(observations, memory)
        planned = self._plan(forecast, self.sampler, deterministic, self.search_deviation)
        self._last_plan = forecast, planned
        return self._act(planned[:, 0], forecast), memory

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return self._decide(observation, None, deterministic)[0]

    @th.no_grad()
    def predict(
        self, observation: Any, state: Any = None, episode_start: np.ndarray | None = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        """SB3's `predict`. The state is the forecaster's memory, if it has one."""
        self.set_training_mode(False)
        observations, is_batch = self.obs_to_tensor(observation)
        memory = None if state is None else th.tensor(state[0], device=self.device)
        if memory is not None and episode_start is not None:
            memory[th.as_tensor(np.asarray(episode_start, bool).reshape(-1))] = 0
        actions, memory = self._decide(observations, memory, deterministic)
        return (actions if is_batch else actions[0]).cpu().numpy(), None if memory is None else (memory.cpu().numpy(),)

    def forward(self, observations: Any) -> tuple[Tensor, Tensor, Tensor]:
        """The actions, values and log-probabilities for a rollout.

        If `rollout_sampler` is None, the action is one sample of the learned sampler, with no planning. The best of
        many samples has another distribution, and would bias the policy gradient.
        """
        forecast = self._forecast(observations, None)[0]
        self.last_sampler_inputs = self._sampler_inputs(forecast)
        distribution, values = self.learned(self.last_sampler_inputs)
        if self.rollout_sampler is None:
            self.last_sampled = distribution.sample()
        else:
            self.last_sampled = self._plan(forecast, self.rollout_sampler, False)[:, 0] * self.rollout_scales
        return self._act(self.last_sampled, forecast), values, distribution.log_prob(self.last_sampled).sum(dim=1)

    def evaluate_actions(self, inputs: Tensor, planned: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        distribution, values = self.learned(inputs)
        return values, distribution.log_prob(planned).sum(dim=1), distribution.entropy().sum(dim=1)

    def predict_values(self, observations: Any) -> Tensor:
        return self.learned(self._sampler_inputs(self.forecaster(observations, 1, None)[0]))[1]

    @th.no_grad()
    def illustrate(self, picture: np.ndarray, observation: Any) -> np.ndarray:
        """The environment's picture, with the forecast and the plan of the last decision."""
        if self._last_plan is None:
            return picture
        forecast, planned = self._last_plan
        states = states_along(self.problem, forecast.state[0], planned[:1])[0]
        return self.problem.illustrate(picture, forecast.targets[0].cpu().numpy(), states.cpu().numpy())


def _checked_forecast(forecaster: Forecaster, two_observations: Any) -> tuple[Forecast, Tensor | None]:
    result, name = forecaster(two_observations, 4, None), f"{type(forecaster).__name__}.forward"
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Forecast)):
        raise ValueError(f"{name} should return a pair: a manege.Forecast, and its memory or None.")
    for part, values, rows in zip(Forecast._fields, result[0], ((2,), (2, 4), (2,))):
        if (shape := tuple(getattr(values, "shape", ())))[:-1] != rows:
            raise ValueError(
                f"for 2 environments and a horizon of 4, {name} should give {part} of shape "
                f"({', '.join(map(str, rows))}, any), not {shape}."
            )
    return result
