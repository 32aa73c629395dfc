"""hGAIL's folders: `route_00/ep_00/`, each with `episode.json` and a PNG a step for the birdview and each camera."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from gymnasium import spaces
from PIL import Image

from ...common.spaces import members
from .episode import Episode, check_size

HGAIL_FORMAT = "hGAIL's folders"
HGAIL_ENV_KEYS = {"lane_marks": "borders"}  # with which our driving task observes as hGAIL's does
MAX_JSON_MB = 256
MARKS = 2  # the channel of the lane marks, whose lines are two pixels wide
CAMERAS = ("central_rgb", "left_rgb", "right_rgb")
SIDE, CAR_ROW, DISC_RADIUS, PIXELS_PER_UNIT = 192, 152, 10, 500  # hGAIL's route plot; `traj` is in 100 m


def episode_folders(path: Path) -> list[Path]:
    """The episodes' folders under `path`, which may hold all routes, one route or one episode."""
    patterns = ("episode.json", "*/episode.json", "*/*/episode.json")
    return sorted(file.parent for pattern in patterns for file in path.glob(pattern))


def hgail_episodes(path: Path, observation_space: spaces.Space, action_space: spaces.Space) -> Iterator[Episode]:
    """Images are scaled to the environment's size. hGAIL keeps no final observation, so the last is repeated."""
    shapes = {key: space.shape for key, space in members(observation_space).items() if space.shape}
    size = shapes.get("birdview", shapes.get("traj_plot", (SIDE,)))[-1]
    for folder in episode_folders(path):
        if (folder / "episode.json").stat().st_size > MAX_JSON_MB << 20:
            raise ValueError(f"{folder / 'episode.json'} is over the limit of {MAX_JSON_MB} MB")
        columns = json.loads((folder / "episode.json").read_bytes())
        steps = sorted(columns["actions"], key=int)
        actions = np.array([columns["actions"][step] for step in steps], float)
        if action_space.shape == (3,):  # hGAIL stores no brake, because its expert never brakes
            actions = np.pad(actions, ((0, 0), (0, 1)))
        steps += steps[-1:]
        check_size((len(steps), 3, size, size), np.dtype(np.uint8))
        birdviews = [_birdview(folder / "birdview_masks" / f"{int(step):04d}_00.png", size) for step in steps]
        observations = {"birdview": np.stack(birdviews)}
        for key in ("state", "cmd", "traj"):
            if key in columns:
                observations[key] = np.array([columns[key][step] for step in steps], float)
        if "state" in observations:
            observations["state"][:, :3] = _last_controls(actions)
        if "traj_plot" in shapes and "traj" in observations:
            observations["traj_plot"] = np.stack([_plot(traj, size) for traj in observations["traj"]])
        if "cameras" in shapes and (folder / CAMERAS[0]).is_dir():
            check_size((len(steps), *shapes["cameras"]), np.dtype(np.uint8))
            observations["cameras"] = np.stack([_cameras(folder, int(step), *shapes["cameras"][-2:]) for step in steps])
        yield Episode(f"episode {folder.parent.name}/{folder.name}", observations, actions, None)


def _last_controls(actions: np.ndarray) -> np.ndarray:
    """The throttle, steer and brake of the action before each of the T + 1 observations, as our `state` holds them.

    hGAIL asks the server for them, which is one tick behind, so its own `state` has those of two steps before.
    """
    pedal, steer = np.pad(actions[:, :2], ((1, 0), (0, 0))).T
    return np.column_stack([pedal.clip(0, 1), steer.clip(-1, 1), (-pedal).clip(0, 1)])


def _cameras(folder: Path, step: int, height: int, width: int) -> np.ndarray:
    views = []
    for camera in CAMERAS:
        with Image.open(folder / camera / f"{step:04d}.png", formats=["PNG"]) as image:
            views.append(np.asarray(image.convert("RGB").resize((width, height), Image.Resampling.BOX)))
    return np.concatenate(views, axis=2).transpose(2, 0, 1)


def _plot(traj: np.ndarray, size: int) -> np.ndarray:
    """Draw `traj_plot` from the route's points, as hGAIL does when it loads an episode."""
    ahead, right = np.append(traj, [0, 0]).reshape(-1, 2).T[:, :, None, None] * PIXELS_PER_UNIT
    centres = (np.arange(size) + 0.5) * SIDE / size
    distances = np.hypot(centres[:, None] - (CAR_ROW - ahead), centres - (SIDE / 2 + right))
    return (distances < DISC_RADIUS).any(axis=0, keepdims=True) * np.uint8(255)


def _birdview(path: Path, size: int) -> np.ndarray:
    with Image.open(path, formats=["PNG"]) as image:
        masks = np.asarray(image.convert("RGB")).transpose(2, 0, 1)
    side = masks.shape[-1]
    centres, starts = ((np.arange(size) + 0.5) * side / size).astype(int), np.arange(size) * side // size
    scaled = masks[:, centres][:, :, centres]
    # Taking the pixels' centres would miss most of a thin line.
    scaled[MARKS] = np.maximum.reduceat(np.maximum.reduceat(masks[MARKS], starts, axis=0), starts, axis=1)
    return scaled
