"""Settings with which SB3's off-policy algorithms learn from a learned reward, on a CPU and in minutes."""

from typing import Any

_COMMON: dict[str, Any] = {
    "run.n_envs": 4,
    "algo.train_freq": 4,  # with 4 environments and 4 gradient steps, one update for every 4 steps
    "algo.gradient_steps": 4,
    "algo.batch_size": 256,
    "algo.gamma": 0.97,  # with a longer horizon, the value of an ending drowns out the reward of single actions
    "algo.learning_rate": "lin_3e-3",
    "algo.normalize": {"norm_obs": True, "norm_reward": False},  # the discriminator needs inputs of one scale
    "algo.policy_kwargs.net_arch": [64, 64],
    "algo.curriculum": False,  # a recipe's stages teach by the task's reward, and the demonstrations show only the last
}
_ACTOR_CRITIC = _COMMON | {"algo.tau": 0.05, "algo.policy_kwargs.optimizer_kwargs": {"fused": True}}
_SOFT = _ACTOR_CRITIC | {"algo.ent_coef": "auto_0.05"}  # starting from 1, the entropy would outweigh the reward
_DETERMINISTIC = _ACTOR_CRITIC | {  # with no entropy term, a fast actor sticks at the bounds of its actions
    "algo.learning_rate": "lin_5e-4",
    "algo.learning_starts": 5000,
    "algo.noise_type": "normal",
    "algo.noise_std": 0.3,
}
_DDPG_CURRICULUM = _DETERMINISTIC | {
    "algo.learning_rate": "lin_3e-4",
    "algo.critic_rate_ratio": 10.0,
    "algo.learning_starts": 1000,
    "algo.tau": 0.01,
    "algo.actor_penalty": 1.0,
    "algo.critic_penalty": 0.0,
    "algo.policy_kwargs.features_extractor_class": None,  # a recipe's own scales are for raw observations
    "algo.policy_kwargs.layer_norm": False,  # the values above were tuned for the published critic
    "algo.policy_kwargs.value_scale": 1.0,
    "algo.mirror_observations": None,  # a learned reward may tell left from right
    "algo.mirror_actions": None,
}
_DISCRETE = _COMMON | {"algo.learning_rate": "lin_1e-3", "algo.target_update_interval": 400}

OFF_POLICY_DEFAULTS = {
    "sac": _SOFT,
    "tqc": _SOFT,
    "crossq": _COMMON | {"algo.ent_coef": "auto_0.05"},
    "td3": _DETERMINISTIC,
    "ddpg": _DETERMINISTIC,
    "ddpg_curriculum": _DDPG_CURRICULUM,
    "dqn": _DISCRETE,
    "qrdqn": _DISCRETE,
}
