"""An epsilon-greedy policy over the Q-values of the legal actions."""

from collections.abc import Sequence
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor

from ...common.choices import LegalActions, Scorer
from ...common.spaces import members

Observations = dict[str, Tensor]


class DMCPolicy(BasePolicy):
    """Q(state, action) is an MLP on the state and the action's features.

    To list or encode the legal actions in another way, override `build`, `choices` and `q_values`.

    :param mask_key: the observation key of the action mask.
    :param features_key: the observation key with a row of features for each action. All other keys are the state.
    :param epsilon: the probability of a random legal action, unless `deterministic` is set.
    """

    n_stages = 1  # the choices that make up one action

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *,
        mask_key: str = "action_mask",
        features_key: str = "action_features",
        epsilon: float = 0.01,
        net_arch: Sequence[int] = (128, 128),
        use_sde: bool = False,  # SB3 passes it to every policy
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("features_extractor_class", CombinedExtractor)
        super().__init__(observation_space, action_space, **kwargs)
        self.mask_key, self.features_key, self.epsilon, self.net_arch = mask_key, features_key, epsilon, net_arch
        self.build()
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = "mask_key features_key epsilon net_arch features_extractor_class features_extractor_kwargs"
        own = {name: getattr(self, name) for name in names.split()}
        return super()._get_constructor_parameters() | own | {"lr_schedule": self._dummy_schedule}

    def forward(self, observations: Observations) -> tuple[Tensor, Tensor, Tensor]:
        """Actions, values and log-probabilities for SB3's loop. Values are 0, as is a forced action's log-prob."""
        choices = self.choices(observations)
        unused = th.zeros(len(choices.counts), device=self.device)
        return self._choose(observations, choices, self.epsilon), unused, -choices.counts.log()

    def predict_values(self, observations: Observations) -> Tensor:
        """Zeros, since DMC does not bootstrap."""
        return th.zeros(len(observations[self.mask_key]), 1, device=self.device)

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return self._choose(observation, self.choices(observation), 0.0 if deterministic else self.epsilon)

    def _choose(self, observations: Observations, choices: LegalActions, epsilon: float) -> Tensor:
        chances = epsilon and self.exploration_rates(observations, epsilon)
        return choices.action_at(self.pick(choices, self._values(observations, choices), chances))

    def _values(self, observations: Observations, choices: LegalActions) -> Tensor:
        """The Q-values of the choices. That of a forced action is not computed, except in an exported graph."""
        if th.compiler.is_exporting():
            return self.q_values(observations, choices.rows, choices.actions)
        has_choice = choices.counts > 1
        is_scored, values = has_choice[choices.rows], th.zeros(len(choices.rows), device=self.device)
        if has_choice.any():
            seen = {key: part[has_choice] for key, part in observations.items() if key != self.mask_key}
            rows = (has_choice.cumsum(0) - 1)[choices.rows[is_scored]]
            values[is_scored] = self.q_values(seen, rows, choices.actions[is_scored])
        return values

    def pick(self, choices: LegalActions, values: Tensor, epsilon: Tensor | float) -> Tensor:
        """The column of each observation's best choice, or with probability `epsilon` a random one."""
        columns = choices.table(values, -th.inf).argmax(dim=1)
        if isinstance(epsilon, Tensor) or epsilon:
            explores, draws = th.rand(2, len(columns), device=self.device)
            columns = th.where(explores < epsilon, (draws * choices.counts).long(), columns)
        return columns

    def exploration_rates(self, observations: Observations, epsilon: float) -> Tensor | float:
        """The probability of a random action: one for all observations, or (batch,)."""
        return epsilon

    def value_scales(self, observations: Observations) -> Tensor | float:
        """The unit of each observation's Q-values. Where the stakes are known to vary, it keeps the targets alike."""
        return 1.0

    def build(self) -> None:
        parts, n_actions = members(self.observation_space), int(self.action_space.n)  # type: ignore[attr-defined]
        mask, features = (
            list(getattr(parts.pop(key, None), "shape", None) or ()) for key in (self.mask_key, self.features_key)
        )
        if mask != [n_actions] or len(features) != 2 or features[0] != n_actions or not parts:
            raise ValueError(
                f"dmc needs a Dict observation with {self.mask_key!r}, a flag for each of the {n_actions} actions; "
                f"{self.features_key!r}, a row for each; and the state. policy_kwargs may name the first two "
                "otherwise, by mask_key and features_key."
            )
        self.state_space = spaces.Dict(parts)
        self.features_extractor = self.features_extractor_class(self.state_space, **self.features_extractor_kwargs)
        self.scorer = Scorer(self.features_extractor.features_dim, features[1], self.net_arch)

    def choices(self, observations: Observations) -> LegalActions:
        return LegalActions.from_mask(observations[self.mask_key])

    def q_values(self, observations: Observations, rows: Tensor, actions: Tensor) -> Tensor:
        """The Q-value of each action in the observation that `rows` gives for it. The mask key may be absent."""
        state = {key: observations[key] for key in self.state_space.spaces}
        states = self.features_extractor(preprocess_obs(state, self.state_space, self.normalize_images))
        return self.scorer(states, rows, observations[self.features_key][rows, actions].float())
