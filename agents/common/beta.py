"""A Beta distribution over bounded actions, and the policies that use it."""

import warnings
from typing import Any, Self

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy, MultiInputActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import nn
from torch.distributions import Beta, Dirichlet

from ..networks import ByteImagesPolicy
from .migration import MigratesOnLoad

EDGE = 1e-7  # the density may be zero or infinite at a bound, so actions are kept this far inside
MIN_CONCENTRATION = 1e-4  # softplus underflows to zero, which a Beta does not allow
INITIAL_LOGIT = 1.5  # alpha = beta = 1.7: a broad bell. At zero, a new policy would favour the bounds.


def beta_mode(alpha: th.Tensor, beta: th.Tensor) -> th.Tensor:
    """The most likely value in [0, 1]; the mean where both ends are peaks."""
    # The clamp avoids a NaN, which would reach the gradient even from the unused branch of `where`.
    inner = (alpha - 1) / (alpha + beta - 2).clamp(min=1e-12)
    one_peak = th.where(alpha > 1, th.where(beta > 1, inner, 1.0), 0.0)
    return th.where((alpha > 1) | (beta > 1), one_peak, alpha / (alpha + beta))


class _Betas:
    """A batch of Betas on [0, 1], and the terms that their densities, entropies and divergences share.

    Each formula is a sum over alpha, beta and alpha + beta, in which the last has a minus sign. The three are stacked
    as (3, n_actions, batch), because torch takes longer to start such a small operation than to do it, and is slow
    along a short last axis.
    """

    def __init__(self, concentrations: th.Tensor, signs: th.Tensor) -> None:
        """`concentrations` is (2, n_actions, batch): alpha, then beta. `signs` is (3, 1, 1)."""
        self.stacked, self.signs = th.cat([concentrations, concentrations.sum(dim=0, keepdim=True)]), signs
        self.log_gammas = self.stacked.lgamma() * signs  # they sum to the log of the beta function
        self._digammas: th.Tensor | None = None

    @property  # no `cached_property`: an exported .zip pickles this class, and could not pickle its lock
    def digammas(self) -> th.Tensor:
        if self._digammas is None:
            self._digammas = self.stacked.digamma() * self.signs
        return self._digammas


class BetaDistribution(Distribution):
    """Independent Betas, rescaled from [0, 1] to the action space. Densities are those of the rescaled actions.

    alpha and beta are the softplus of a logit, as in Roach. `unimodal` adds 1 to both. Without it, where the best
    action is at a bound they fall towards zero, all samples land exactly on the bound, and PPO's ratios break down.
    """

    def __init__(self, action_space: spaces.Box, unimodal: bool = False) -> None:
        self.floor = 1.0 if unimodal else MIN_CONCENTRATION
        self.low = th.tensor(action_space.low.ravel(), dtype=th.float32)
        self.span = th.tensor(action_space.high.ravel(), dtype=th.float32) - self.low
        self._log_volume = self.span.log().sum()
        self._betas: _Betas | None = None
        self._signs, self._uniform = th.tensor([[1.0, 1, -1], [1, 1, 2]])[..., None, None]  # as `_Betas` stacks them

    def proba_distribution_net(self, latent_dim: int) -> nn.Module:
        layer = nn.Linear(latent_dim, 2 * len(self.low))
        nn.init.orthogonal_(layer.weight, gain=0.01)
        nn.init.constant_(layer.bias, INITIAL_LOGIT)
        return layer

    def proba_distribution(self, logits: th.Tensor) -> "BetaDistribution":
        """`logits` is (batch, 2 * n_actions): those of every alpha, then those of every beta."""
        self._concentrations, self._betas = nn.functional.softplus(logits) + self.floor, None
        if self.low.device != logits.device:
            constants = self.low, self.span, self._log_volume, self._signs, self._uniform
            self.low, self.span, self._log_volume, self._signs, self._uniform = (
                constant.to(logits.device) for constant in constants
            )
        return self

    @property
    def alpha(self) -> th.Tensor:
        return self._concentrations[:, : len(self.low)]

    @property
    def beta(self) -> th.Tensor:
        return self._concentrations[:, len(self.low) :]

    @property
    def distribution(self) -> Beta:  # type: ignore[override]
        return Beta(self.alpha, self.beta, validate_args=False)

    def _shared(self) -> _Betas:
        if self._betas is None:
            self._betas = _Betas(self._concentrations.T.contiguous().view(2, len(self.low), -1), self._signs)
        return self._betas

    def log_prob(self, actions: th.Tensor) -> th.Tensor:
        betas = self._shared()
        unit = ((actions.reshape(len(actions), -1) - self.low) / self.span).clamp(EDGE, 1 - EDGE).T
        logs = th.stack([unit, 1 - unit, th.ones_like(unit)]).log()
        return ((betas.stacked - self._uniform) * logs - betas.log_gammas).sum(dim=(0, 1)) - self._log_volume

    def entropy(self) -> th.Tensor:
        betas = self._shared()
        return (betas.log_gammas - (betas.stacked - self._uniform) * betas.digammas).sum(dim=(0, 1)) + self._log_volume

    def divergence(self, others: th.Tensor) -> th.Tensor:
        """KL(self || others), as (n_actions, batch). `others` is (batch, n_actions, 2): an alpha and a beta."""
        own, other = self._shared(), _Betas(others.permute(2, 1, 0).contiguous(), self._signs)
        return (other.log_gammas - own.log_gammas + (own.stacked - other.stacked) * own.digammas).sum(dim=0)

    def sample(self) -> th.Tensor:
        pairs = self._concentrations.detach().view(-1, 2, len(self.low)).mT.contiguous()
        return self.low + self.span * Dirichlet(pairs, validate_args=False).sample()[..., 0]

    def mode(self) -> th.Tensor:
        return self.low + self.span * beta_mode(*self._concentrations.chunk(2, dim=1))

    def actions_from_params(self, logits: th.Tensor, deterministic: bool = False) -> th.Tensor:
        return self.proba_distribution(logits).get_actions(deterministic)

    def log_prob_from_params(self, logits: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        actions = self.actions_from_params(logits)
        return actions, self.log_prob(actions)


class BetaPolicy(ActorCriticPolicy, ByteImagesPolicy):
    def __init__(self, *args: Any, unimodal: bool = False, **kwargs: Any) -> None:
        self.unimodal = unimodal
        super().__init__(*args, **kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"unimodal": self.unimodal}

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)  # builds and initialises all else as SB3 does, with a Gaussian head
        assert isinstance(self.action_space, spaces.Box)
        del self.log_std
        self.action_dist = BetaDistribution(self.action_space, self.unimodal)
        self.action_net = self.action_dist.proba_distribution_net(self.mlp_extractor.latent_dim_pi)
        options: dict[str, Any] = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **options)

    def _get_action_dist_from_latent(self, latent_pi: th.Tensor) -> Distribution:
        return self.action_dist.proba_distribution(self.action_net(latent_pi))


class BetaCnnPolicy(BetaPolicy, ActorCriticCnnPolicy):
    pass


class BetaMultiInputPolicy(BetaPolicy, MultiInputActorCriticPolicy):
    pass


BETA_FORMS: dict[type, type] = {
    ActorCriticPolicy: BetaPolicy,
    ActorCriticCnnPolicy: BetaCnnPolicy,
    MultiInputActorCriticPolicy: BetaMultiInputPolicy,
}


def choose_distribution(model: Any, distribution: str) -> None:
    """Replace an SB3 model's policy class with its Beta version. Call it before the policy is built.

    "auto" is a unimodal Beta if actions are bounded and no Gaussian option is set; "beta" is Roach's.
    """
    if distribution not in ("auto", "beta", "gaussian"):
        raise ValueError(f"There is no distribution {distribution!r}. Choose auto, beta or gaussian.")
    space = model.action_space
    is_bounded = isinstance(space, spaces.Box) and space.is_bounded() and bool(np.all(space.high > space.low))
    allows_beta = is_bounded and not model.use_sde and "log_std_init" not in model.policy_kwargs
    if distribution == "beta" and not allows_beta:
        raise ValueError("A Beta policy needs bounded Box actions, and neither use_sde nor log_std_init. Choose auto.")
    if allows_beta and distribution != "gaussian" and model.policy_class in BETA_FORMS:
        model.policy_class = BETA_FORMS[model.policy_class]
        model.policy_kwargs = {"unimodal": distribution == "auto"} | model.policy_kwargs
    elif distribution == "beta" and not issubclass(model.policy_class, BetaPolicy):
        name = model.policy_class.__name__
        warnings.warn(f"{name} keeps its own distribution. For a Beta, make BetaPolicy its first base.", stacklevel=1)


class LoadsSavedPolicy(MigratesOnLoad, BaseAlgorithm):
    """The first base of an algorithm that calls `choose_distribution`. It makes `load` keep the saved policy class.

    Otherwise a Gaussian policy that SB3's own algorithm saved would be rebuilt as a Beta, and its weights not fit.
    """

    distribution: str

    @classmethod
    def load(cls, *args: Any, **kwargs: Any) -> Self:
        kwargs["distribution"] = "gaussian"  # this choice replaces no class
        model = super().load(*args, **kwargs)
        if isinstance(model.policy, BetaPolicy):
            model.distribution = "auto" if model.policy.unimodal else "beta"
        return model
