"""rl-zoo3's hyperparameter files: an entry for each environment id, with no sections."""

from typing import Any

from ..errors import InputError

_ELSEWHERE = {"n_timesteps": "run.steps", "n_envs": "run.n_envs", "env_kwargs": "env"}
_UNSUPPORTED = ("callback",)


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
    if refused := [key for key in _UNSUPPORTED if key in entry]:
        raise InputError(
            f"rl-zoo3's {refused[0]} is not supported. Take it out of the entry for {env or 'the environment'}, "
            "or use it in your own SB3 script."
        )
    return {_ELSEWHERE.get(key, f"algo.{key}"): value for key, value in entry.items()}
