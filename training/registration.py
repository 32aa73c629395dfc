"""Our simulators under Gymnasium ids. `import manege` runs this, so it imports nothing else of ours."""

import gymnasium as gym

_NAMES = ("Atari", "Carla", "DouDizhu", "Drone", "Football", "Leo", "Hopper", "Walker2d", "HalfCheetah")
GYM_IDS = {name.lower(): f"manege/{name}-v0" for name in _NAMES}


def register_with_gymnasium() -> None:
    for name, gym_id in GYM_IDS.items():
        if gym_id not in gym.registry:
            gym.register(gym_id, f"{__package__}.environments:make_env", kwargs={"name": name})
