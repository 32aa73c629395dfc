"""The `algo.*` keys of an algorithm that declares none: one for each keyword of its constructor."""

import inspect
import re
import typing
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, create_model, model_validator

from .settings import ActionNoise, AlgorithmSettings, Schedule, Share, ValueClip

_SIMPLE_TYPES = {int, float, bool, str, type(None)}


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
_MEANINGS = {  # of the keywords of SB3's and sb3-contrib's algorithms
    "alive_bonus_offset": "Added to each step's reward, to cancel a task's bonus for staying alive.",
    "batch_size": "Transitions in one gradient step.",
    "buffer_size": "Transitions that the replay buffer holds.",
    "cg_damping": "Added to the diagonal of the Fisher matrix, for numerical stability.",
    "cg_max_steps": "The most conjugate-gradient iterations in one update.",
    "clip_range": "How far PPO's probability ratio may move from 1.",
    "clip_range_vf": "How far a value estimate may move in one update; null or -1 is no limit.",
    "delta_std": "The standard deviation of the perturbations of the weights.",
    "ent_coef": "Weight of the entropy bonus. Off policy, auto learns it, and auto_0.1 learns it from 0.1.",
    "exploration_final_eps": "The probability of a random action once it has stopped falling.",
    "exploration_fraction": "The fraction of the run over which the probability of a random action falls.",
    "exploration_initial_eps": "The probability of a random action at the start.",
    "gae_lambda": "GAE's lambda: lower gives advantages with less variance and more bias.",
    "gamma": "The discount factor.",
    "gradient_steps": "Gradient steps in each update; -1 is one for each transition collected since the last.",
    "learning_rate": "The learning rate.",
    "learning_starts": "Steps that are collected before the first update.",
    "line_search_max_iter": "The most step sizes that the line search tries.",
    "line_search_shrinking_factor": "Multiplies the step size after each failed try of the line search.",
    "max_grad_norm": "Gradients are clipped to this norm.",
    "n_critic_updates": "Passes of the value function over each rollout.",
    "n_delta": "Directions in which the weights are perturbed, both ways, for each update.",
    "n_epochs": "Passes over each rollout.",
    "n_eval_episodes": "Episodes that score each perturbed policy.",
    "n_steps": "On policy, the steps of each environment in one rollout. Off policy, the n of n-step returns.",
    "n_top": "How many of the best directions an update uses; null is all.",
    "normalize_advantage": "Standardise the advantages.",
    "optimize_memory_usage": "Store each observation once in the replay buffer, and not again as a next observation.",
    "policy_delay": "Updates of the critic for each update of the actor.",
    "replay_buffer_class": "A replay buffer by name, such as HerReplayBuffer, or as module:Class.",
    "replay_buffer_kwargs": "Keywords of the replay buffer.",
    "rms_prop_eps": "RMSprop's epsilon.",
    "rollout_buffer_class": "A rollout buffer by name, or as module:Class.",
    "rollout_buffer_kwargs": "Keywords of the rollout buffer.",
    "sde_sample_freq": "Steps between draws of gSDE's noise; -1 is once a rollout.",
    "stats_window_size": "Episodes over which the training curves are averaged.",
    "sub_sampling_factor": "The policy's update uses one in this many of the rollout's steps.",
    "target_entropy": "The entropy that a learned ent_coef aims at; auto is minus the number of action dimensions.",
    "target_kl": "The KL divergence that limits an update. TRPO stays within it; PPO stops at 1.5 times it.",
    "target_noise_clip": "The noise on target actions is clipped to plus or minus this.",
    "target_policy_noise": "The standard deviation of the noise on target actions.",
    "target_update_interval": "Steps between target updates: of the environment in DQN, of the optimiser in SAC.",
    "tau": "The fraction by which a target network moves towards the trained one; 1 copies it.",
    "top_quantiles_to_drop_per_net": "The highest quantiles that are left out of the target, for each critic.",
    "train_freq": "Steps of each environment between updates, or [N, episode] to count episodes.",
    "use_rms_prop": "Optimise with RMSprop, and not with Adam.",
    "use_sde": "Explore with state-dependent noise (gSDE).",
    "use_sde_at_warmup": "Explore with gSDE before learning_starts too, and not with uniformly random actions.",
    "vf_coef": "Weight of the value loss.",
    "zero_policy": "Start with all weights at zero.",
}


def split_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """Return a docstring's text, and its `:param name:` and `:raises Name:` entries by name, each as one line."""
    text, *entries = re.split(r"(?m)^\s*:(?:param|raises) (\w+):", docstring)
    return text.strip(), {name: " ".join(entry.split()) for name, entry in zip(entries[::2], entries[1::2])}


@cache
def settings_from_constructor(algorithm: type) -> type[AlgorithmSettings]:
    fields: dict[str, Any] = {}
    for ancestor in algorithm.__mro__:
        if "__init__" not in vars(ancestor):
            continue
        parameters = inspect.signature(vars(ancestor)["__init__"]).parameters.values()
        is_sb3 = ancestor.__module__.startswith(("stable_baselines3.", "sb3_contrib."))
        meanings = _MEANINGS if is_sb3 else _MEANINGS | split_docstring(ancestor.__doc__ or "")[1]
        for parameter in parameters:
            name, default = parameter.name, parameter.default
            if default is not parameter.empty and name not in (*_MANAGED, *AlgorithmSettings.model_fields, *fields):
                is_simple = set(typing.get_args(parameter.annotation) or [parameter.annotation]) <= _SIMPLE_TYPES
                if isinstance(default, int | float | str | tuple | None):
                    annotation = _RANGES.get(name, parameter.annotation if is_simple else Any)
                    fields[name] = annotation, Field(default, description=meanings.get(name))
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    bases: Any = (_Derived, ActionNoise) if fields.pop("action_noise", None) else (_Derived,)
    return create_model(f"{algorithm.__name__}Settings", __base__=bases, **fields)
