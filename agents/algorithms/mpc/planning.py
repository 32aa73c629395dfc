"""Rolling candidates out, and keeping the cheapest."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch as th
from torch import Tensor

from .problem import ControlProblem, Forecast

# Environments and candidates are taken in blocks of at most so many roll-outs, whatever their numbers are.
BLOCK = 16_384

Proposer = Callable[[int, Tensor, Tensor], Tensor]  # from the step, the states and the targets to actions in [-1, 1]


class Plans(NamedTuple):
    costs: Tensor  # (n, k)
    choices: Tensor  # (n, k, horizon, size) in [-1, 1]

    def join(self, other: "Plans | None") -> "Plans":
        return self if other is None else Plans(*(th.cat(pair, dim=1) for pair in zip(other, self)))

    def cheapest(self, k: int) -> "Plans":
        costs, order = self.costs.topk(min(k, self.costs.shape[1]), largest=False)
        return Plans(costs, self.choices[th.arange(len(order), device=order.device)[:, None], order])


class Noise:
    """Fresh for each environment; or, if it is fixed, the same for all and in every decision."""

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
            draws[:, 0] = 0  # so the mean is a candidate, and a lone one is not pushed the same way for ever
        return draws


def in_units(problem: ControlProblem, choices: Tensor) -> Tensor:
    """From [-1, 1] to the bounds of the planned actions."""
    low, high = problem.planned_space.low, problem.planned_space.high
    if np.all(low == -1) and np.all(high == 1):
        return choices
    return choices.new_tensor((high + low) / 2) + choices.new_tensor((high - low) / 2) * choices


def roll_out(problem: ControlProblem, forecast: Forecast, propose: Proposer, k: int) -> Plans:
    states = forecast.state[:, None].expand(-1, k, -1)
    costs, steps = states.new_zeros(states.shape[:2]), []
    for step, target in enumerate(forecast.targets.unbind(1)):
        targets = target[:, None].expand(-1, k, -1)
        steps.append(propose(step, states, targets).clamp(-1, 1))
        actions = in_units(problem, steps[-1]).expand(len(states), -1, -1)
        states = problem.dynamics(states, actions)
        costs += problem.cost(states, actions, targets)
    return Plans(costs.nan_to_num(th.inf, th.inf), th.stack(steps, dim=2).expand(len(states), -1, -1, -1))


def search(problem: ControlProblem, forecast: Forecast, propose: Proposer, n_candidates: int, keep: int = 1) -> Plans:
    """The `keep` cheapest, in order. A cost that is NaN counts as infinite."""
    best = None
    for first in range(0, n_candidates, BLOCK):
        block = roll_out(problem, forecast, propose, min(BLOCK, n_candidates - first))
        best = block.cheapest(keep).join(best).cheapest(keep)
    assert best is not None
    return best


def in_blocks(forecast: Forecast, n_candidates: int) -> list[Forecast]:
    n_envs = max(BLOCK // n_candidates, 1)
    return [Forecast(*parts) for parts in zip(*(part.split(n_envs) for part in forecast))]


def states_along(problem: ControlProblem, state: Tensor, choices: Tensor) -> Tensor:
    """From a state and (horizon, size) choices to (horizon, state)."""
    states = [state[None, None]]
    for action in in_units(problem, choices):
        states.append(problem.dynamics(states[-1], action[None, None]))
    return th.cat(states[1:])[:, 0]
