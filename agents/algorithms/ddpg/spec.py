"""`--algo ddpg_curriculum`."""

from ...spec import OFF_POLICY, AlgorithmSpec

DDPG = AlgorithmSpec(model_class=f"{__package__}.algorithm:DDPG", capabilities=OFF_POLICY)
