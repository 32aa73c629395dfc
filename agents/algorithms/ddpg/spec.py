"""`--algo ddpg_curriculum`."""

from ...spec import OFF_POLICY, AlgorithmSpec

DDPG = AlgorithmSpec(
    model_class=f"{__package__}.algorithm:DDPG",
    capabilities=OFF_POLICY,
    tunable_keys=(
        *("critic_rate_ratio", "critic_penalty", "actor_penalty", "actor_every", "noise_decay", "noise_scale"),
        *("mirror_observations", "mirror_actions"),
    ),
)
