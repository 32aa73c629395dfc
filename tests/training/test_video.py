from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from toys import Cue

import manege
from manege.training.evaluation.video import _encoder


def frames_of(name):
    _, *frames = imageio_ffmpeg.read_frames(name)
    return [np.frombuffer(frame, np.uint8) for frame in frames]


def test_two_videos_can_be_made_in_one_folder_at_once(monkeypatch):
    drafts, write = set(), imageio_ffmpeg.write_frames
    monkeypatch.setattr(imageio_ffmpeg, "write_frames", lambda path, *a, **k: drafts.add(path) or write(path, *a, **k))
    with _encoder(Path("dark.mp4"), 5) as dark, _encoder(Path("light.mp4"), 5) as light:
        dark(np.zeros((16, 16, 3), np.uint8))
        light(np.full((16, 16, 3), 255, np.uint8))
    assert frames_of("dark.mp4")[0].max() < 10 and frames_of("light.mp4")[0].min() > 245
    assert len(drafts) == 2 and not any(draft.exists() for draft in drafts)


def test_an_episode_of_one_step_is_filmed_as_it_began(monkeypatch):
    shown, render = [], Cue.render
    monkeypatch.setattr(Cue, "step", lambda self, _: (shown.append(self.cue) or self._next(), 0.0, True, False, {}))
    monkeypatch.setattr(Cue, "render", lambda self: np.tile(render(self), (4, 1, 1)))  # with room below the caption
    manege.run_evaluation("random", "toys:Cue-v0", episodes=1, video="short.mp4")
    (frame,) = frames_of("short.mp4")
    assert np.median(frame) == pytest.approx(60 * shown[0], abs=5)


def test_an_environment_that_cannot_draw_is_refused_with_a_reason(monkeypatch):
    def render(_):
        raise NotImplementedError

    monkeypatch.setattr(Cue, "render", render)
    with pytest.raises(manege.InputError, match="it has no render"):
        manege.run_evaluation("random", "toys:Cue-v0", episodes=1, video="none.mp4")
