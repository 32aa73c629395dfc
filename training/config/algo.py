"""The `algo.*` keys."""

import inspect
import math
import typing
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt, create_model, model_validator

from ...envs.common.words import word
from .checking import Section
from .curriculum import CurriculumSettings

LINEAR = "lin_"
MAX_BATCH_SIZE = 2**20


def _schedule(value: Any) -> Any:
    is_linear = isinstance(value, str) and value.lower().startswith(LINEAR)
    try:
        number = float(value[len(LINEAR) :] if is_linear else value)
    except (TypeError, ValueError):
        number = math.nan
    if isinstance(value, bool) or not 0 < number < math.inf:
        raise ValueError(
            "it should be a number greater than 0, or such as lin_3e-4 for one that falls to 0 over the run"
        )
    return value.lower() if is_linear else number


def _switch(value: Any) -> Any:
    """true stands for a group of keys at their defaults."""
    return {} if value is True else None if value is False else value


def _listed(value: Any) -> Any:
    """One item stands for a list of one, and null for an empty list."""
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def _off_if_negative(value: Any) -> Any:
    """rl-zoo3 writes -1 for no clipping."""
    return None if isinstance(value, int | float) and value < 0 else value


def wrapper_names(wrappers: Iterable[str | dict[str, Any]]) -> list[str]:
    """The classes that `algo.env_wrapper` or `algo.vec_env_wrapper` names."""
    return [name for entry in wrappers for name in ([entry] if isinstance(entry, str) else entry)]


Wrappers = Annotated[list[str | dict[str, dict[str, Any] | None]], BeforeValidator(_listed)]
Schedule = Annotated[float | str, BeforeValidator(_schedule)]
ValueClip = Annotated[Schedule | None, BeforeValidator(_off_if_negative)]
Share = Annotated[float, Field(ge=0, le=1)]
BatchSize = Annotated[int, Field(gt=0, le=MAX_BATCH_SIZE)]
PPOBatchSize = Annotated[int, Field(gt=1, le=MAX_BATCH_SIZE)]  # one advantage cannot be standardised
Distribution = Annotated[
    Literal["auto", "beta", "gaussian"],
    BeforeValidator(word),
    Field(description="auto is a unimodal Beta for bounded actions; beta is Roach's."),
]
Spread = Annotated[
    Annotated[float, Field(gt=0)] | None,
    Field(description="Clone continuous actions by their squared error, in units of this; null is by likelihood."),
]


class Normalisation(Section):
    norm_obs: bool = True
    norm_reward: bool = True
    clip_obs: float = Field(10.0, gt=0)
    clip_reward: float = Field(10.0, gt=0)
    gamma: Share | None = None
    epsilon: float = Field(1e-8, gt=0)
    norm_obs_keys: list[str] | None = None


class MonitorSettings(Section):
    """The keywords of SB3's Monitor, but for `filename`: a run writes only inside its own folder."""

    info_keywords: Annotated[list[str], BeforeValidator(_listed)] = Field(default=[])
    reset_keywords: Annotated[list[str], BeforeValidator(_listed)] = Field(default=[])
    allow_early_resets: bool = True
    override_existing: bool = True


class PolicySettings(Section):
    policy: str = Field("auto", description="One of SB3's names, or module:Class; auto goes by the observations.")
    policy_kwargs: Annotated[dict[str, Any], BeforeValidator(lambda keywords: {} if keywords is None else keywords)] = (
        Field({}, description="The policy's keywords, with classes by name.")
    )
    env_wrapper: Wrappers = Field([], description="Gymnasium wrappers, each module.Class or {module.Class: keywords}.")
    vec_env_wrapper: Wrappers = Field(
        [], description="SB3 VecEnv wrappers, written like env_wrapper. They come before frame_stack and normalize."
    )
    monitor_kwargs: MonitorSettings = Field(MonitorSettings(), description="Keywords of SB3's Monitor.")


class LeagueSettings(Section):
    snapshot_every: int = Field(50_000, gt=0, description="Steps between snapshots.")
    size: int = Field(32, ge=2, le=1000, description="The most snapshots that are kept.")
    sampling: Annotated[Literal["recent", "win_rate"], BeforeValidator(word)] = Field(
        "recent", description="Half of the matches against the newest ten, or most against those that it does not beat."
    )
    at_once: int = Field(4, gt=0, description="About this many snapshots play at a time, each in one batch.")
    elo_k: float = Field(16.0, gt=0, le=400, description="The most points that one match moves.")


class AlgorithmSettings(PolicySettings):
    normalize: Annotated[Normalisation | None, BeforeValidator(_switch)] = Field(
        None, description="true, or VecNormalize's keywords. Images are never normalised."
    )
    frame_stack: int = Field(1, ge=1, le=1024, description="Observations that the policy sees at once.")
    curriculum: Annotated[CurriculumSettings | None, BeforeValidator(_switch)] = Field(
        None, description="Stages, each a change to the env.* keys; true only counts the damage."
    )
    league: Annotated[LeagueSettings | None, BeforeValidator(_switch)] = Field(
        None, description="true, or its keys: in a game for two, snapshots of the policy take the other seat."
    )


Widths = Annotated[list[Annotated[int, Field(gt=0, le=4096)]], Field(min_length=1, max_length=8)]


class GANSettings(Section):
    widths: Widths = Field([16, 32, 48, 64], description="The generator's channels at each level.")
    projection: Annotated[Literal["ground", "stretch"], BeforeValidator(word)] = Field(
        "ground", description="The cameras are laid onto flat ground, or stretched to the birdview's size."
    )
    dropout: float = Field(0.0, ge=0, lt=1, description="At the generator's bottom, while it trains.")
    critic_widths: Widths = Field([8, 16, 32], description="The critic's channels at each level.")
    learning_rate: float = Field(2e-3, gt=0, description="Adam's step size, for both.")
    anneal: bool = Field(True, description="Let that fall to zero by the time that the generator is frozen.")
    l1_weight: NonNegativeFloat = Field(100.0, description="Weight of the L1 loss beside the adversarial one.")
    batch_size: BatchSize = Field(32, description="Steps in one gradient step.")
    pretraining_epochs: float = Field(
        1.0, ge=0, le=1e6, description="Passes over the demonstrations; may be a fraction."
    )
    epochs: float = Field(1.0, gt=0, le=1e6, description="Passes over each rollout; may be a fraction.")
    until: int = Field(200_000, ge=0, description="The step from which the generator is frozen.")


GAN = Annotated[
    GANSettings | None,
    BeforeValidator(_switch),
    Field(description="true, or its keys: the policy drives by a birdview that a GAN draws from the cameras."),
]


class BCSettings(PolicySettings):
    normalize: Annotated[Normalisation | None, BeforeValidator(_switch)] = Field(
        None, description="true, or VecNormalize's keywords. Its statistics are those of the demonstrations."
    )
    learning_rate: Schedule = Field(1e-3, description="Adam's step size.")
    batch_size: BatchSize = Field(256, description="Demonstrated steps in one gradient step.")
    bc_spread: Spread = None
    gan: GAN = None
    distribution: Distribution = "auto"


class PPOSettings(AlgorithmSettings):
    learning_rate: Schedule = Field(3e-4, description="Adam's step size.")
    lr_decay: float = Field(1.0, gt=0, le=1, description="Multiplies the learning rate after each update.")
    lr_floor: Share = Field(0.1, description="The share of the learning rate below which it does not decay.")
    n_steps: int = Field(2048, gt=1, description="Steps of each environment in one rollout.")
    batch_size: PPOBatchSize = Field(64, description="Steps in one gradient step.")
    n_epochs: int = Field(10, gt=0, description="Passes over each rollout.")
    gamma: Share = Field(0.99, description="The discount.")
    gae_lambda: Share = Field(0.95, description="Trades the bias of advantages for variance.")
    clip_range: Schedule = Field(0.2, description="How far a probability ratio may leave 1.")
    clip_range_vf: ValueClip = Field(None, description="How far a value may move in one update; null or -1: no limit.")
    normalize_advantage: bool = Field(True, description="Standardise each rollout's advantages.")
    normalize_each_minibatch: bool = Field(False, description="Do so in each minibatch instead, as SB3 does.")
    ent_coef: NonNegativeFloat = Field(0.0, description="Weight of the entropy, summed over action dimensions.")
    vf_coef: NonNegativeFloat = Field(0.5, description="Weight of the value loss.")
    max_grad_norm: float = Field(0.5, gt=0, description="Gradients are scaled down to this norm.")
    target_kl: float | None = Field(None, gt=0, description="An update stops at 1.5 times this divergence.")
    use_sde: bool = Field(False, description="SB3's state-dependent exploration, with a Gaussian policy.")
    sde_sample_freq: int = Field(-1, ge=-1, description="Steps between draws of that noise; -1 is once a rollout.")
    stats_window_size: int = Field(100, gt=0, description="Episodes over which the training curves are averaged.")
    distribution: Distribution = "auto"
    explore_coef: NonNegativeFloat = Field(0.0, description="Weight of Roach's exploration loss.")
    explore_steps: int = Field(100, gt=0, description="Steps before a failure to which that loss applies.")
    bc_weight: Share = Field(0.0, description="The cloning term's share of the policy loss at first; 0 is no cloning.")
    bc_decay: float = Field(1.0, gt=0, le=1, description="Multiplies that share after each update.")
    bc_batch_size: int | None = Field(
        None, gt=0, le=MAX_BATCH_SIZE, description="Expert steps beside each minibatch; null is batch_size."
    )
    bc_spread: Spread = None
    gan: GAN = None


class ActionNoise(Section):
    noise_type: Annotated[Literal["normal", "ornstein-uhlenbeck"] | None, BeforeValidator(word)] = Field(
        None, description="Noise on the actions of an off-policy algorithm."
    )
    noise_std: float = Field(0.1, ge=0, description="Its deviation, for actions scaled to [-1, 1].")


class _Derived(AlgorithmSettings):
    @model_validator(mode="before")
    @classmethod
    def _whole_numbers(cls, values: dict[str, Any]) -> dict[str, Any]:
        """1e3 reads as a float, and an untyped constructor may count with it."""
        counts = {key for key, field in cls.model_fields.items() if type(field.default) is int}
        return {k: int(v) if k in counts and isinstance(v, float) and v.is_integer() else v for k, v in values.items()}


_MANAGED = {"self", "env", "seed", "device", "verbose", "tensorboard_log", "_init_setup_model", "demonstrations"}
_RANGES: dict[str, Any] = {
    **dict.fromkeys(("learning_rate", "clip_range", "delta_std"), Schedule),
    **dict.fromkeys(("gamma", "gae_lambda", "tau", "exploration_initial_eps", "exploration_final_eps"), Share),
    **dict.fromkeys(
        ("n_steps", "n_epochs", "buffer_size", "target_update_interval", "policy_delay", "actor_every", "n_delta"),
        PositiveInt,
    ),
    **dict.fromkeys(("critic_penalty", "actor_penalty", "noise_scale"), NonNegativeFloat),
    "critic_rate_ratio": Annotated[float, Field(gt=0)],
    "noise_decay": Share,
    "batch_size": PositiveInt | None,
    "clip_range_vf": ValueClip,
    "exploration_fraction": Annotated[float, Field(gt=0, le=1)],
    "train_freq": PositiveInt | tuple[PositiveInt, Literal["step", "episode"]],
}


def settings_from_constructor(algorithm: type) -> type[AlgorithmSettings]:
    """For SB3's algorithms and the user's own: a key for each keyword that the constructor takes."""
    fields: dict[str, Any] = {}
    for ancestor in algorithm.__mro__:
        if "__init__" not in vars(ancestor):
            continue
        parameters = inspect.signature(vars(ancestor)["__init__"]).parameters.values()
        for parameter in parameters:
            name, default = parameter.name, parameter.default
            if default is not parameter.empty and name not in (*_MANAGED, *AlgorithmSettings.model_fields, *fields):
                is_simple = set(typing.get_args(parameter.annotation) or [parameter.annotation]) <= {
                    int,
                    float,
                    bool,
                    str,
                    type(None),
                }
                if isinstance(default, int | float | str | tuple | None):
                    fields[name] = _RANGES.get(name, parameter.annotation if is_simple else Any), default
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    bases: Any = (_Derived, ActionNoise) if fields.pop("action_noise", None) else (_Derived,)
    return create_model(f"{algorithm.__name__}Settings", __base__=bases, **fields)
