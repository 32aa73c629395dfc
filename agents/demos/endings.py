"""How the expert's episodes ended: terminated by the task or cut off by a time limit, in success or in failure."""

from itertools import groupby
from typing import Any, NamedTuple

from stable_baselines3.common.vec_env import VecEnv

from ..common.success import reported_success
from .store import Demonstrations

ROUND_LIMIT = 50  # time limits are nearly always multiples of this, and the length of a finished task seldom is


class ExpertEndings(NamedTuple):
    """Each field is a fraction of the demonstrated episodes."""

    terminated: float
    unknown: float  # terminated or truncated; the rest are known to have been truncated
    succeeded: float  # as the task reported it, where that was recorded
    terminated_in_failure: float

    @property
    def usually_terminates(self) -> bool:
        return self.terminated > 0.5

    def is_accident(self, last_info: dict[str, Any]) -> bool:
        """Whether a termination is a failure that should not be imitated, even if the expert had a few like it.

        A termination that the task reports as a failure counts, unless most demonstrations also end in failure.
        """
        success = reported_success(last_info)
        if success is None:  # some tasks report only their wins
            return self.succeeded > 0.5
        return not success and self.terminated_in_failure <= 0.5


def expert_endings(demonstrations: Demonstrations, venv: VecEnv | None) -> ExpertEndings:
    """Count the endings. One that was not recorded is inferred from the episode's length and the time limit."""
    spec = venv.get_attr("spec", [0])[0] if venv is not None and venv.has_attr("spec") else None
    time_limit = getattr(spec, "max_episode_steps", None)
    episodes = demonstrations.episodes
    by_source = groupby(episodes, lambda episode: episode.get("source"))
    flags = [flag for _, group in by_source for flag in _terminated_flags(list(group), time_limit)]
    successes = [episode.get("success") for episode in episodes]
    failures = list(zip(flags, successes)).count((True, False))
    counts = flags.count(True), flags.count(None), successes.count(True), failures
    return ExpertEndings(*(count / len(episodes) for count in counts))


def _terminated_flags(episodes: list[dict[str, Any]], time_limit: int | None) -> list[bool | None]:
    """Whether each episode of one recording terminated; None where that cannot be told."""
    lengths = [episode["length"] for episode in episodes]
    longest, n_longest = max(lengths), lengths.count(max(lengths))
    had_own_limit = n_longest > 1 and longest % ROUND_LIMIT == 0  # such as CartPole-v0's episodes, used on v1

    def has_terminated(episode: dict[str, Any]) -> bool | None:
        if "terminated" in episode:
            return episode["terminated"]
        if had_own_limit and episode["length"] == longest:
            return False
        if time_limit is None:
            return None
        if episode["length"] >= time_limit:
            return False
        return None if n_longest == len(episodes) else True  # equal lengths: a fixed route, or an unknown limit

    return list(map(has_terminated, episodes))
