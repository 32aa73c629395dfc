"""hGAIL's folders: `route_00/ep_00/`, each with `episode.json` and a PNG a step in `birdview_masks/`."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from gymnasium import spaces
from PIL import Image

from ...spaces import members
from .episode import Episode, check_size

MAX_JSON_MB = 256
MARKS = 2  # the channel of one-pixel lines


def episode_folders(path: Path) -> list[Path]:
    """`path` may hold all routes, one route or one episode."""
    patterns = ("episode.json", "*/episode.json", "*/*/episode.json")
    return sorted(file.parent for pattern in patterns for file in path.glob(pattern))


def hgail_episodes(path: Path, observation_space: spaces.Space, action_space: spaces.Space) -> Iterator[Episode]:
    """Birdviews are scaled to the environment's size. hGAIL keeps no final observation, so the last is repeated."""
    birdview = members(observation_space).get("birdview")
    size = birdview.shape[-1] if birdview is not None and birdview.shape else 192
    for folder in episode_folders(path):
        if (folder / "episode.json").stat().st_size > MAX_JSON_MB << 20:
            raise ValueError(f"{folder / 'episode.json'} is over the limit of {MAX_JSON_MB} MB")
        columns = json.loads((folder / "episode.json").read_bytes())
        steps = sorted(columns["actions"], key=int)
        actions = np.array([columns["actions"][step] for step in steps], float)
        if action_space.shape == (3,):  # its expert never brakes
            actions = np.pad(actions, ((0, 0), (0, 1)))
        steps += steps[-1:]
        check_size((len(steps), 3, size, size), np.dtype(np.uint8))
        observations = {
            "birdview": np.stack(
                [_birdview(folder / "birdview_masks" / f"{int(step):04d}_00.png", size) for step in steps]
            ),
            "state": np.array([columns["state"][step] for step in steps], float),
        }
        yield Episode(observations, actions, None)


def _birdview(path: Path, size: int) -> np.ndarray:
    with Image.open(path, formats=["PNG"]) as image:
        masks = np.asarray(image.convert("RGB")).transpose(2, 0, 1)
    side = masks.shape[-1]
    centres, starts = ((np.arange(size) + 0.5) * side / size).astype(int), np.arange(size) * side // size
    scaled = masks[:, centres][:, :, centres]
    # Taking the pixels' centres would miss most of a thin line.
    scaled[MARKS] = np.maximum.reduceat(np.maximum.reduceat(masks[MARKS], starts, axis=0), starts, axis=1)
    return scaled
