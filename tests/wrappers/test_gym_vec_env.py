"""The state of Gymnasium environments that are stepped in turn."""

from gymnasium.wrappers import TimeLimit
from toys import Cue

from manege.wrappers.vec.gym_vec_env import GymVecEnv


class OutOfReach(Cue):
    """As a `BatchEnv` is on a server."""

    def state_dict(self):
        return None


def test_an_environment_whose_state_is_out_of_reach_leaves_none():
    for env, has_state in ((Cue, True), (OutOfReach, False)):
        venv = GymVecEnv([lambda env=env: TimeLimit(env(), 5)])
        venv.reset()
        assert (venv.state_dict() is not None) == has_state
