import resource
import signal
import sys
from contextlib import closing
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from commands import CUE, evaluate, files_under, forked, train
from toys import Cue

import manege
from manege.training.build.vec_envs import build_vec_env
from manege.training.evaluation import video
from manege.training.evaluation.predictors import Expert, RandomPolicy
from manege.training.registry import find_task

FILM = "random --env toys:Cue-v0 --episodes 1 --video"


def frames_of(name):
    _, *frames = imageio_ffmpeg.read_frames(name)
    return [np.frombuffer(frame, np.uint8) for frame in frames]


class Watched:
    """A player that keeps its actions, and the pictures of its video as they are before encoding."""

    def __init__(self, player):
        self.player, self.actions, self.pictures = player, [], []

    def predict(self, *arguments, **keywords):
        actions, state = self.player.predict(*arguments, **keywords)
        self.actions.append(actions[0])
        return actions, state

    def illustrate(self, picture, observation):
        self.pictures.append(picture)
        return picture[:16, :16]


@pytest.mark.parametrize(
    ("name", "keys", "workers"),
    [
        ("toys:Cue-v0", {}, 0),
        ("toys:Cue-v0", {}, 1),
        ("Pendulum-v1", {"max_episode_steps": 3}, 0),
        ("carla", {"town": "train-0", "time_limit": 1}, 0),
        ("drone", {"image_size": 16}, 0),
        ("doudizhu", {}, 1),
        ("atari", {"max_frames": 120}, 0),
    ],
)
def test_a_video_has_a_frame_after_every_step_and_ends_on_the_last_state(name, keys, workers):
    keys = keys | {"render_mode": "rgb_array"}
    with closing(build_vec_env(find_task(name), keys, 1, workers=workers)) as venv:
        player = Watched(Expert(venv, name) if venv.has_attr("expert_action") else RandomPolicy(venv, 0))
        video.record_video(Path("episode.mp4"), player, venv, 3, "")
    with closing(manege.make_env(name, **keys)) as env:
        env.reset(seed=3)
        for action in player.actions:
            observation, _, terminated, truncated, _ = env.step(action)
        assert terminated or truncated
        np.testing.assert_equal(player.pictures[-1], env.render())
    if name == "atari":  # whose emulator has begun the next game by now, also in a single environment
        np.testing.assert_equal(player.pictures[-1][::4, ::4, 0], observation[-1])
    assert len(frames_of("episode.mp4")) == len(player.actions)


def test_a_game_against_an_opponent_is_filmed_to_its_end(monkeypatch):
    from manege.envs.doudizhu import picture

    cards_left = []
    monkeypatch.setattr(
        picture, "draw", lambda games, index: cards_left.append(games.hands[index].sum(-1)) or np.zeros((8, 8, 3), "u1")
    )
    manege.run_evaluation("random", "doudizhu", opponent="random", episodes=1, video="game.mp4")
    assert [0 in counts for counts in cards_left].count(True) == 1 and 0 in cards_left[-1]


@pytest.mark.parametrize("ending", [".mp4", ".webm", ".GIF"])
def test_an_episode_of_one_step_shows_its_outcome(ending, monkeypatch):
    monkeypatch.setattr(Cue, "step", lambda self, _: (self._next(), setattr(self, "cue", 4) or 0.0, True, False, {}))
    monkeypatch.setattr(Cue, "render", lambda self: np.full((99, 65, 3), 60 * self.cue, np.uint8))
    manege.run_evaluation("random", "toys:Cue-v0", episodes=1, video=f"short{ending}")
    assert np.median(frames_of(f"short{ending}")[-1]) == pytest.approx(240, abs=5)


def test_an_environment_that_cannot_draw_is_refused_with_a_reason(monkeypatch):
    def render(_):
        raise NotImplementedError

    monkeypatch.setattr(Cue, "render", render)
    with pytest.raises(manege.InputError, match="it has no render"):
        manege.run_evaluation("random", "toys:Cue-v0", episodes=1, video="none.mp4")


def replace_ffmpeg(monkeypatch, script):
    """By a shell script, in which $file is the video."""
    if script is not None:
        Path("ffmpeg").write_text(f"#!/bin/sh\nfor file; do :; done\n{script}\n")
        Path("ffmpeg").chmod(0o755)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(Path("ffmpeg").absolute()))


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'Unknown encoder' >&2; exit 8", "exited with status 8: Unknown encoder"),
        ('cat >"$file"; kill -9 $$', "was killed by signal 9"),
        ("cat >\"$file\"; echo 'Error writing trailer: No space left on device' >&2", "Make room on the disk"),
        (None, "ffmpeg cannot be started"),
    ],
)
def test_when_ffmpeg_fails_its_reason_is_given_and_the_earlier_video_stays(script, words, monkeypatch, capsys):
    replace_ffmpeg(monkeypatch, script)
    Path("a.mp4").write_text("earlier")
    before = files_under(".")
    assert evaluate(f"{FILM} a.mp4") == 1 and words in capsys.readouterr().err
    assert files_under(".") == before


def _film_with_little_room(name):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    Cue.render = lambda self: self.np_random.integers(256, size=(64, 64, 3), dtype=np.uint8)
    with Path("errors").open("w") as sys.stderr:
        sys.exit(evaluate(f"{FILM} {name}"))


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_a_video_that_does_not_fit_is_an_error_and_leaves_no_part(name):
    assert forked(_film_with_little_room, name) == 1
    assert "File too large" in Path("errors").read_text() and list(files_under(".")) == [Path("errors")]


def test_a_run_outlives_its_videos(monkeypatch, caplog):
    replace_ffmpeg(monkeypatch, "cat >\"$file\"; echo 'Out of memory' >&2; exit 1")
    assert train(f"{CUE} run.video_every=32 -n 32 --run-dir run") == 0
    assert "No video at step 32" in caplog.text and "Out of memory" in caplog.text and not files_under("run/videos")
