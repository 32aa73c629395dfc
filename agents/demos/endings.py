"""How the expert's episodes ended: terminated by the task, or cut off by a time limit."""

from typing import Any, NamedTuple

from stable_baselines3.common.vec_env import VecEnv

from .store import Demonstrations


class ExpertEndings(NamedTuple):
    """Shares of the demonstrated episodes. The rest were truncated."""

    terminated: float
    unknown: float

    @property
    def usually_terminates(self) -> bool:
        return self.terminated > 0.5

    def is_accident(self, last_info: dict[str, Any]) -> bool:
        """Whether a termination is nothing to imitate, even if the expert has had a few like it.

        That is one which the task reports as a failure, unless most demonstrations terminate too.
        """
        return not last_info.get("is_success", True) and not self.usually_terminates


def expert_endings(demonstrations: Demonstrations, venv: VecEnv | None) -> ExpertEndings:
    """Where a store does not say how an episode ended, its length and the task's registered time limit may."""
    spec = venv.get_attr("spec", [0])[0] if venv is not None and venv.has_attr("spec") else None
    time_limit = getattr(spec, "max_episode_steps", None)
    lengths = [episode["length"] for episode in demonstrations.episodes]
    # Episodes that all have one length may have been recorded under a shorter limit than the task's.
    own_limit = lengths[0] if len(set(lengths)) == 1 else None

    def has_terminated(episode: dict[str, Any]) -> bool | None:
        if "terminated" in episode or time_limit is None:
            return episode.get("terminated")
        if episode["length"] >= time_limit:
            return False
        return None if episode["length"] == own_limit else True

    flags = [has_terminated(episode) for episode in demonstrations.episodes]
    return ExpertEndings(flags.count(True) / len(flags), flags.count(None) / len(flags))
