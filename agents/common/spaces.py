"""Helpers for Gymnasium spaces: treating Dict and plain spaces alike, comparing them, and storing them as JSON."""

from collections import OrderedDict
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space


def describe_space(space: spaces.Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": [[key, describe_space(member)] for key, member in space.spaces.items()]}
    if isinstance(space, spaces.Box):
        bounds = {"low": _bound(space.low), "high": _bound(space.high)}
        return {"type": "Box", "shape": list(space.shape), "dtype": np.dtype(space.dtype).name, **bounds}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)} | _unusual_dtype(space)
    if isinstance(space, spaces.MultiDiscrete):
        start = {"start": space.start.tolist()} if space.start.any() else {}
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist()} | start | _unusual_dtype(space)
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    raise ValueError(f"SB3 cannot learn on the space {space}. Wrap the environment in FlattenObservation.")


def _unusual_dtype(space: spaces.Space) -> dict[str, str]:
    return {} if space.dtype == np.int64 else {"dtype": np.dtype(space.dtype).name}


def build_space(description: dict[str, Any]) -> spaces.Space:
    options = {key: description[key] for key in ("start", "dtype") if key in description}
    match description["type"]:
        case "Dict":
            return spaces.Dict(OrderedDict((key, build_space(member)) for key, member in description["spaces"]))
        case "Box":
            shape, dtype = tuple(description["shape"]), np.dtype(description["dtype"])
            low, high = (np.broadcast_to(np.array(description[key], dtype), shape).copy() for key in ("low", "high"))
            return spaces.Box(low, high, shape, dtype.type)
        case "Discrete":
            return spaces.Discrete(description["n"], **options)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(description["nvec"], **options)
        case "MultiBinary":
            return spaces.MultiBinary(description["n"])
    raise ValueError(f"There is no kind of space called {description['type']!r}.")


def members(space: spaces.Space) -> dict[str, spaces.Space]:
    """The subspaces of a Dict space by key. Any other space is returned under the key ""."""
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {"": space}


def has_images(space: spaces.Space) -> bool:
    return any(map(is_image_space, members(space).values()))


def as_parts(observation: Any) -> dict[str, Any]:
    """An observation as a dict, with the keys of `members`. `from_parts` is the inverse."""
    return observation if isinstance(observation, dict) else {"": observation}


def from_parts(parts: dict[str, Any]) -> Any:
    return parts.get("", parts)


def outline(space: spaces.Space) -> str:
    """The shape and kind of a space, as text. Two spaces with the same outline can share data and weights."""
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {outline(member)}" for key, member in sorted(space.spaces.items())) + "}"
    if isinstance(space, spaces.Box):
        dtype = np.dtype(space.dtype)
        return f"{'float' if dtype.kind == 'f' else dtype.name} {'x'.join(map(str, space.shape)) or 'scalar'}"
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):  # the width of their integers does not matter
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        start = f", start={space.start.tolist()}" if np.any(space.start) else ""
        return f"{type(space).__name__}({counts.tolist()}{start})"
    return str(space)


def mismatch(recorded: Any, environment: Any) -> str | None:
    """How the spaces of `recorded` differ from those of `environment`, as text for a message; None if they match."""
    parts = members(recorded.observation_space)
    missing = [key for key in members(environment.observation_space) if key and key not in parts]
    if missing and "" not in parts:
        return f"observations with no {', '.join(missing)}"
    for what in ("observation", "action"):
        theirs, ours = getattr(recorded, f"{what}_space"), getattr(environment, f"{what}_space")
        if outline(theirs) != outline(ours):
            return f"{what}s {outline(theirs)}, but the environment's are {outline(ours)}"
    if isinstance(ours, spaces.Box) and not np.allclose([theirs.low, theirs.high], [ours.low, ours.high]):
        return f"actions from {theirs.low} to {theirs.high}, but the environment's go from {ours.low} to {ours.high}"
    return None


def _bound(values: np.ndarray) -> Any:
    """A Box's bound for JSON: a scalar if all values are equal, and infinities as text, which NumPy reads back."""
    if values.size and (values == values.flat[0]).all():
        values = np.asarray(values.flat[0])
    return np.where(np.isinf(values), values.astype(str).astype(object), values.astype(object)).tolist()
