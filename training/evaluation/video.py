"""Filming the first episode of an evaluation."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw
from stable_baselines3.common.vec_env import VecEnv

from ..errors import InputError
from ..seeds import generators_untouched
from .episodes import Step, play_episodes, row
from .players import Player

MAX_FRAMES = 3000
_CODECS: dict[str, dict[str, Any]] = {
    ".mp4": {"codec": "libx264", "output_params": ["-preset", "veryfast", "-crf", "22"]},
    ".webm": {"codec": "libvpx-vp9", "output_params": ["-deadline", "realtime"]},
    ".gif": {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "output_params": ["-filter_complex", "split[a][b];[a]palettegen=48[p];[b][p]paletteuse=dither=none"],
    },
}


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in _CODECS:
        raise InputError(f"The video {path} has no known ending. End its name in {', '.join(_CODECS)}.")


def check_can_draw(venv: VecEnv, name: str) -> None:
    try:
        venv.reset()
        frame = venv.env_method("render", indices=[0])[0]
    except (gym.error.Error, ImportError, NotImplementedError) as error:
        raise InputError(
            f"{name} cannot draw itself here ({str(error) or 'it has no render'}). Mend that, or ask for no video."
        ) from None
    if not isinstance(frame, np.ndarray):
        raise InputError(f"{name} gives no picture in the render mode rgb_array. Ask for no video.")


def film(
    path: Path,
    player: Player,
    venv: VecEnv,
    seed: int,
    caption: str,
    max_frames: int = MAX_FRAMES,
    deterministic: bool = True,
) -> None:
    """Play the episode of this seed in the first environment of `venv`. The video runs at its `render_fps`."""
    fps = venv.get_attr("metadata")[0].get("render_fps") or 30
    with _encoder(path, fps) as send:

        def shoot(observations: Any) -> None:
            frame = venv.env_method("render", indices=[0])[0]
            if hasattr(player, "illustrate"):
                frame = player.illustrate(frame, row(observations, 0))
            send(_captioned(frame, caption))

        def watch(step: Step) -> None:
            if not step.final_observations:  # or else the environment already shows its next episode
                shoot(step.following)

        (episode,) = play_episodes(
            player, venv, 1, seed, deterministic=deterministic, watchers=[watch], max_steps=max_frames + 1
        )
        if episode["length"] == 1:  # only its start can be shown
            with generators_untouched(seed):
                venv.seed(seed)
                shoot(venv.reset())


def _captioned(frame: np.ndarray, caption: str) -> np.ndarray:
    height, width = (side + side % 2 for side in frame.shape[:2])  # video codecs need even sides
    image = Image.new("RGB", (width, height))
    image.paste(Image.fromarray(frame))
    ImageDraw.Draw(image).text((6, 4), caption, fill="white", stroke_width=1, stroke_fill="black")
    return np.asarray(image)


@contextmanager
def _encoder(path: Path, fps: float) -> Iterator[Any]:
    """A function that takes frames, one at least. The file appears when the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Its own name, since several evaluations may film into one folder.
    draft = path.absolute().with_name(f".{uuid.uuid4().hex}.partial{path.suffix.lower()}")
    pipes: list[Any] = []

    def send(frame: np.ndarray) -> None:
        if not pipes:
            options = {"fps": fps, "quality": None, "macro_block_size": 1, "ffmpeg_log_level": "error"}
            pipes.append(imageio_ffmpeg.write_frames(draft, frame.shape[1::-1], **options, **_CODECS[draft.suffix]))
            pipes[0].send(None)
        pipes[0].send(frame)

    try:
        yield send
        pipes[0].close()
        draft.replace(path)
    finally:
        for pipe in pipes:
            pipe.close()
        draft.unlink(missing_ok=True)
