"""rl-zoo3's hyperparameter files: an entry for each environment id, with no sections."""

from typing import Any

from ..errors import InputError

_ELSEWHERE = {"n_timesteps": "run.steps", "n_envs": "run.n_envs", "env_kwargs": "env"}


def is_zoo_file(values: dict[str, Any]) -> bool:
    return any(isinstance(entry, dict) and {"n_timesteps", "policy"} <= entry.keys() for entry in values.values())


def from_zoo(values: dict[str, Any], env: str | None) -> dict[str, Any]:
    """The entry for this environment, under our keys."""
    entries = {name.lower(): entry for name, entry in values.items() if isinstance(entry, dict)}
    wanted = (env or "").rpartition(":")[2].lower()
    entry = entries.get(wanted, entries.get("default"))
    if entry is None:
        raise InputError(
            f"This rl-zoo3 file has no entry for {env or 'the environment'}. Add one, or name another --env."
        )
    return {_ELSEWHERE.get(key, f"algo.{key}"): value for key, value in entry.items()}
