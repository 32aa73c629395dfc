"""Encoders of football's features."""

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from ....envs.football.definitions import BALL_OFFSET, FEATURE_SHAPES, OWN_POSITION, ROW_SIZE
from ...networks import mlp

TEAMS = ("left_team", "right_team")
VECTORS = tuple(key for key in FEATURE_SHAPES if key not in TEAMS)
OFFSET_SCALE = 10.0  # offsets are multiplied by this, so that a few metres matter


def _check_space(observation_space: spaces.Space) -> None:
    if not isinstance(observation_space, spaces.Dict) or any(
        key not in observation_space.spaces or observation_space[key].shape != shape
        for key, shape in FEATURE_SHAPES.items()
    ):
        raise ValueError("football's networks take single frames of env.observation=features.")


class PooledExtractor(BaseFeaturesExtractor):
    """A shared layer encodes each player, and a team is max-pooled, so the players' order and number do not matter."""

    def __init__(self, observation_space: spaces.Space, player_width: int = 32, width: int = 128) -> None:
        _check_space(observation_space)
        super().__init__(observation_space, width)
        self.teams = nn.ModuleList(mlp(ROW_SIZE + 2, [player_width]) for _ in TEAMS)
        n_inputs = sum(FEATURE_SHAPES[key][0] for key in VECTORS) + 4 * 2 + len(TEAMS) * player_width
        self.fusion = mlp(n_inputs, [width], layer_norm=True)

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        me = observations["player"][:, OWN_POSITION]
        parts = [observations[key] for key in VECTORS]
        goal = th.stack([1 - me[:, 0], -me[:, 1]], dim=1)
        closest = [observations[key][:, :2] / 2 - me for key in ("left_closest", "right_closest")]
        parts.append(_symlog(th.cat([goal, observations["ball"][:, BALL_OFFSET], *closest], dim=1)))
        for key, layer in zip(TEAMS, self.teams):
            rows, is_present = observations[key].split([ROW_SIZE, 1], dim=2)
            offsets = _symlog(rows[:, :, :2] / 2 - me[:, None])
            parts.append((layer(th.cat([rows, offsets], dim=2)) * is_present).max(dim=1).values)
        return self.fusion(th.cat(parts, dim=1))


def _symlog(offsets: Tensor) -> Tensor:
    """A signed logarithm, which resolves small offsets finely and large ones coarsely."""
    return offsets.sign() * (OFFSET_SCALE * offsets.abs()).log1p()


class ParisExtractor(BaseFeaturesExtractor):
    """football-paris's `conv1d` model, which depends on the players' order. "match" enters the last layer directly."""

    def __init__(self, observation_space: spaces.Space) -> None:
        _check_space(observation_space)
        super().__init__(observation_space, 256)
        widths = {"player": 64, "ball": 64, "left_closest": 48, "right_closest": 48}
        self.vectors = nn.ModuleDict(
            {key: _linear_with_norm(FEATURE_SHAPES[key][0], width) for key, width in widths.items()}
        )
        self.teams = nn.ModuleList(
            nn.Sequential(
                _linear_with_norm(ROW_SIZE, 48),
                mlp(48, [36]),
                nn.Flatten(),
                mlp(36 * FEATURE_SHAPES[key][0], [96], layer_norm=True),
            )
            for key in TEAMS
        )
        n_inputs = sum(widths.values()) + 96 * len(TEAMS) + FEATURE_SHAPES["match"][0]
        self.fusion = mlp(n_inputs, [256], layer_norm=True)

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        parts = [layer(observations[key]) for key, layer in self.vectors.items()]
        parts += [layers(observations[key][:, :, :ROW_SIZE]) for key, layers in zip(TEAMS, self.teams)]
        return self.fusion(th.cat([*parts, observations["match"]], dim=1))


def _linear_with_norm(n_inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(n_inputs, width), nn.LayerNorm(width))
