"""Samplers of candidate action sequences. `plan` returns the cheapest candidate for each environment."""

from collections.abc import Sequence
from functools import partial

import torch as th
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn.functional import softplus

from ...networks import mlp
from .planning import Noise, Plans, search
from .problem import ControlProblem, Forecast


class UniformSampler:
    def plan(self, problem: ControlProblem, forecast: Forecast, n_candidates: int, noise: Noise) -> Plans:
        return search(problem, forecast, lambda step, states, targets: noise.uniform(states), n_candidates)


class CrossEntropySampler:
    """The cross-entropy method. The candidates are split over `rounds`; each draws from a Gaussian fit to the elite."""

    def __init__(self, rounds: int = 4, elite_share: float = 0.1) -> None:
        self.rounds, self.elite_share = rounds, elite_share

    def plan(self, problem: ControlProblem, forecast: Forecast, n_candidates: int, noise: Noise) -> Plans:
        def propose(elite: Tensor, step: int, states: Tensor, targets: Tensor) -> Tensor:
            deviation, mean = th.std_mean(elite[:, :, step], dim=1, correction=0, keepdim=True)
            return mean + deviation * noise.normal(states)

        rounds = min(self.rounds, n_candidates)
        per_round = n_candidates // rounds
        keep = max(round(self.elite_share * per_round), 2)
        best = search(problem, forecast, lambda step, states, targets: noise.uniform(states), per_round, keep)
        for _ in range(rounds - 1):
            best = search(problem, forecast, partial(propose, best.actions), per_round, keep).join(best).cheapest(keep)
        return best.cheapest(1)


def tanh_layers(n_inputs: int, widths: Sequence[int], n_outputs: int | None = None) -> nn.Sequential:
    """An MLP with tanh, which ends in a linear layer if `n_outputs` is given."""
    layers = mlp(n_inputs, widths, activation=nn.Tanh)
    return layers if n_outputs is None else layers.append(nn.Linear((n_inputs, *widths)[-1], n_outputs))


class LearnedSampler(nn.Module):
    """Visual Reaction's actor-critic. It proposes each action of each candidate, from that candidate's own state.

    :param state_widths: the layers on the output of the problem's `describe`.
    :param joined_width: the layer that joins those with the forecaster's features.
    :param head_widths: the layers of each head: the mean, the standard deviation and the value.
    :param least_deviation: the smallest standard deviation. Where the planner always picks a bound, cloning would
        otherwise leave PPO no exploration.
    """

    def __init__(
        self,
        n_described: int,
        n_features: int,
        n_actions: int,
        state_widths: Sequence[int] = (64,),
        joined_width: int = 64,
        head_widths: Sequence[int] = (32,),
        least_deviation: float = 0.15,
    ) -> None:
        super().__init__()
        self.n_described, self.least_deviation = n_described, least_deviation
        self.states = tanh_layers(n_described, state_widths)
        # One layer over both, in two parts, so that the features are multiplied once for all candidates.
        self.from_states = nn.Linear((n_described, *state_widths)[-1], joined_width)
        self.from_features = nn.Parameter(th.randn(n_features, joined_width) / (3 * n_features + 1) ** 0.5)
        self.mean, self.deviation, self.value = (
            tanh_layers(joined_width, head_widths, size) for size in (n_actions, n_actions, 1)
        )

    def _joined(self, described: Tensor, features: Tensor) -> Tensor:
        return th.tanh(self.from_states(self.states(described)) + features @ self.from_features)

    def _moments(self, joined: Tensor) -> tuple[Tensor, Tensor]:
        return self.mean(joined), softplus(self.deviation(joined)) + self.least_deviation

    def forward(self, inputs: Tensor) -> tuple[Normal, Tensor]:
        """Map (n, described + features) inputs to the action distribution, and to (n, 1) values."""
        joined = self._joined(inputs[:, : self.n_described], inputs[:, self.n_described :])
        return Normal(*self._moments(joined)), self.value(joined)

    def plan(
        self, problem: ControlProblem, forecast: Forecast, n_candidates: int, noise: Noise, floor: float = 0.0
    ) -> Plans:
        """`floor` is the smallest standard deviation of the candidates."""

        def propose(step: int, states: Tensor, targets: Tensor) -> Tensor:
            rows = slice(1 if step == 0 else None)  # all candidates start from the same state
            described = problem.describe(states[:, rows], targets[:, rows])
            mean, deviation = self._moments(self._joined(described, forecast.features[:, None]))
            return mean + deviation.clamp(min=floor) * noise.normal(states)

        return search(problem, forecast, propose, n_candidates)
