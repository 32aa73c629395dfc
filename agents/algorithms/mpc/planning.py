"""Simulating candidate action sequences, and keeping the cheapest."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch as th
from torch import Tensor

from .problem import ControlProblem, Forecast

BLOCK = 16_384  # the most candidates, over all environments, that are simulated at once

Proposer = Callable[[int, Tensor, Tensor], Tensor]  # from the step, the states and the targets to actions in [-1, 1]


class Plans(NamedTuple):
    costs: Tensor  # (n, k)
    actions: Tensor  # (n, k, horizon, size) in [-1, 1]

    def join(self, other: "Plans | None") -> "Plans":
        return self if other is None else Plans(*(th.cat(pair, dim=1) for pair in zip(other, self)))

    def cheapest(self, k: int) -> "Plans":
        costs, order = self.costs.topk(min(k, self.costs.shape[1]), largest=False)
        return Plans(costs, self.actions[th.arange(len(order), device=order.device)[:, None], order])


class Noise:
    """Independent noise for each environment; or, with `is_fixed`, the same for all environments and all steps."""

    def __init__(self, is_fixed: bool, size: int) -> None:
        self.generator, self.size = th.Generator().manual_seed(0) if is_fixed else None, size

    def _draw(self, draw: Callable[..., Tensor], states: Tensor) -> Tensor:
        n, k = states.shape[:2]
        if self.generator is None:
            return draw(n, k, self.size, device=states.device)
        return draw(1, k, self.size, generator=self.generator).to(states.device)

    def uniform(self, states: Tensor) -> Tensor:
        return 2 * self._draw(th.rand, states) - 1

    def normal(self, states: Tensor) -> Tensor:
        draws = self._draw(th.randn, states)
        if self.generator is not None:
            draws[:, 0] = 0  # the first candidate is the mean, so that a single candidate has no constant bias
        return draws


def unscale(problem: ControlProblem, actions: Tensor) -> Tensor:
    """Map actions from [-1, 1] to the bounds of the planned actions."""
    low, high = problem.planned_space.low, problem.planned_space.high
    if _is_unit(low, high):
        return actions
    return actions.new_tensor((high + low) / 2) + actions.new_tensor((high - low) / 2) * actions


def scale(problem: ControlProblem, actions: Tensor) -> Tensor:
    """The inverse of `unscale`."""
    low, high = problem.planned_space.low, problem.planned_space.high
    if _is_unit(low, high):
        return actions
    return (actions - actions.new_tensor((high + low) / 2)) / actions.new_tensor((high - low) / 2)


def _is_unit(low: np.ndarray, high: np.ndarray) -> bool:
    return set(low.tolist()) == {-1} and set(high.tolist()) == {1}


def roll_out(problem: ControlProblem, forecast: Forecast, propose: Proposer, k: int) -> tuple[Plans, Tensor]:
    """Simulate `k` candidates for each environment. Returns them, and the (n, k, state) in which they end."""
    states = forecast.state[:, None].expand(-1, k, -1)
    costs, steps, visited = states.new_zeros(states.shape[:2]), [], []
    horizon = forecast.targets.shape[1] - problem.n_steps_beyond
    for step, target in enumerate(forecast.targets[:, :horizon].unbind(1)):
        targets = target[:, None].expand(-1, k, -1)
        steps.append(propose(step, states, targets).clamp(-1, 1))
        actions = unscale(problem, steps[-1]).expand(len(states), -1, -1)
        visited.append(states := problem.dynamics(states, actions))
        costs = problem.accumulate(costs, problem.cost(states, actions, targets))
    costs = costs + problem.cost_to_go(visited, forecast.targets)
    return Plans(costs.nan_to_num(th.inf, th.inf), th.stack(steps, dim=2).expand(len(states), -1, -1, -1)), states


def search(problem: ControlProblem, forecast: Forecast, propose: Proposer, n_candidates: int, keep: int = 1) -> Plans:
    """The `keep` cheapest candidates, cheapest first. A cost that is NaN counts as infinite."""
    best = None
    for first in range(0, n_candidates, BLOCK):
        block, _ = roll_out(problem, forecast, propose, min(BLOCK, n_candidates - first))
        best = block.cheapest(keep).join(best).cheapest(keep)
    assert best is not None
    return best


def in_blocks(forecast: Forecast, n_candidates: int) -> list[Forecast]:
    n_envs = max(BLOCK // n_candidates, 1)
    return [Forecast(*parts) for parts in zip(*(part.split(n_envs) for part in forecast))]


def states_along(problem: ControlProblem, state: Tensor, actions: Tensor) -> Tensor:
    """The (k, horizon, state) trajectories that (k, horizon, size) actions give from `state`."""
    states = [state.expand(1, len(actions), -1)]
    for step_actions in unscale(problem, actions).unbind(1):
        states.append(problem.dynamics(states[-1], step_actions[None]))
    return th.stack(states[1:], dim=2)[0]
