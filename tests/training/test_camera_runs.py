"""What a user sees of driving from cameras."""

import shlex
import signal
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from commands import DRIVE, GAIL, assert_resumes_exactly_after_a_kill, evaluate, final_state, learned, read_json, train
from exports import assert_exports_act_alike

import manege
from manege.agents.tasks.driving.gan import BirdviewGAN
from manege.training.config.recipes import all_recipes
from manege.training.config.resolve import resolve

SHORT = "demo_env.time_limit=4 eval_env.time_limit=2"
TINY = f"{SHORT} algo.gan.widths=[4,4] algo.gan.critic_widths=[4] algo.gan.batch_size=16 algo.gan.dropout=0.5"
CAMERAS = f"--preset cameras {GAIL} {TINY}"


@pytest.fixture(scope="module")
def shipped(root):
    return manege.load_policy(root / "pretrained" / "ppo_gail-carla-cameras")


@pytest.fixture(scope="module")
def observations(shipped):
    venv = manege.make_vec_env("carla", 6, seed=0, **shipped.env_keys("training", {"town": "test-0"}))
    venv.reset()
    return [venv.step(np.stack(venv.env_method("expert_action")))[0] for _ in range(40)][-1]


@pytest.mark.slow
def test_the_shipped_policy_drives_a_test_town_and_draws_it_well(shipped):
    summary = manege.run_evaluation(shipped, changes={"env.town": "test-0", "env.route_length": 100}, episodes=8)[
        "summary"
    ]
    assert summary["success"]["mean"] >= 0.75
    assert summary["road_iou"]["mean"] > 0.85 and summary["route_iou"]["mean"] > 0.7
    assert sum(file.stat().st_size for file in shipped.folder.path.rglob("*")) < 3e6


def test_the_true_birdview_changes_no_action_and_need_not_be_there(shipped, observations):
    def actions(given):
        return shipped.predict(given, deterministic=True)[0]

    noise = np.random.default_rng(0).integers(256, size=observations["birdview"].shape, dtype=np.uint8)
    np.testing.assert_equal(actions(observations | {"birdview": noise}), actions(observations))
    np.testing.assert_equal(actions({k: v for k, v in observations.items() if k != "birdview"}), actions(observations))
    assert (
        np.abs(actions(observations | {"cameras": observations["cameras"][::-1].copy()}) - actions(observations)).max()
        > 0.02
    )
    with pytest.raises(ValueError, match="lacks cameras"):
        actions({key: rows for key, rows in observations.items() if key != "cameras"})


@pytest.mark.slow
def test_it_leaves_with_its_generator_for_a_program_without_manege(shipped, observations):
    given = {key: rows for key, rows in observations.items() if key != "birdview"}
    expected = shipped.predict(given, deterministic=True)[0]
    assert_exports_act_alike(shipped, given, expected, atol=2e-3)


@pytest.mark.slow
def test_a_short_pretraining_learns_to_draw_a_town_that_it_never_saw():
    keys = {"env.town": ["train-0", "train-1"], "run.steps": 1, "run.demo_episodes": 40, "demo_env.time_limit": 5}
    keys |= {"algo.gan": {"pretraining_epochs": 1.5, "batch_size": 16}, "run.eval_every": 0, "run.video_every": 0}
    run = manege.run_training("bc", "carla", preset="cameras", changes=keys | {"algo.batch_size": 2})
    summary = manege.run_evaluation(run, changes={"env.town": "test-0", "env.time_limit": 1}, episodes=30)["summary"]
    assert summary["road_iou"]["mean"] > 0.8 and summary["route_iou"]["mean"] > 0.6  # untrained: under 0.3


@pytest.mark.slow
def test_a_run_shows_the_overlap_and_films_both_birdviews():
    assert train(f"{CAMERAS} run.video_every=1000 -n 128 --run-dir run") == 0
    last = learned("run")[-1]
    assert {f"{phase}/{name}_iou" for phase in ("gan", "eval") for name in ("road", "route", "marks")} <= last.keys()
    facts, *frames = imageio_ffmpeg.read_frames(str(next(Path("run/videos").glob("*.mp4"))))
    frame = np.frombuffer(frames[-1], np.uint8).reshape(440, 640, 3)
    assert facts["size"] == (640, 440)
    assert all(
        part.std(axis=(0, 1)).min() > 5 for part in (frame[20:120], frame[120:260, 320:480], frame[120:260, 490:])
    )
    discriminator = final_state("run")["training"]["parts"]["callback/gail"]["discriminator"]
    assert [w.shape[1] for w in discriminator.values() if w.ndim == 4] == [
        3
    ]  # the birdview's channels, and no camera's


@pytest.mark.slow
def test_a_killed_run_ends_bit_for_bit_like_one_left_alone():
    recipe = next(r for r in all_recipes() if (r.algorithm, r.environment) == ("ppo_gail", "carla"))
    small = "env.camera_width=32 env.camera_height=18 algo.gan.until=800"
    assert_resumes_exactly_after_a_kill(recipe, f"--preset cameras --set {TINY} {small}")


@pytest.mark.slow
def test_so_does_one_that_is_interrupted_twice_in_its_pretraining(monkeypatch):
    flags, learn = f"{CAMERAS} algo.gan.pretraining_epochs=1 -n 64", BirdviewGAN._learn

    def interrupted(gan, *batch):
        if gan.n_batches_done in (2, 5):
            signal.raise_signal(signal.SIGTERM)
        return learn(gan, *batch)

    assert train(f"{flags} --run-dir alone") == 0
    monkeypatch.setattr(BirdviewGAN, "_learn", interrupted)
    assert [train(f"{flags} --run-dir run"), train("--resume run")] == [143, 143]
    assert read_json("run/status.json")["step"] == 0 and train("--resume run") == 0
    np.testing.assert_equal(final_state("run"), final_state("alone"))


def test_demonstrations_with_no_cameras_are_refused_with_a_command_that_records_some(capsys):
    assert evaluate("expert --env carla --town train-0 --episodes 1 --set env.time_limit=2 --record demos") == 0
    flags = f"{CAMERAS} env.camera_width=32 -n 64 --run-dir run"
    assert train(f"{flags} --demos demos") == 2 and not Path("run").exists()
    cause, _, command = capsys.readouterr().err.partition("python evaluate.py ")
    assert "with no cameras" in cause and "--preset cameras" in command
    assert evaluate("", *shlex.split(command)) == 0
    assert train(f"{flags} --demos {command.split()[-1]}") == 0


@pytest.mark.slow
def test_the_baseline_has_no_birdview_at_all():
    assert train(f"--preset rgb {GAIL} {SHORT} -n 64 --run-dir run") == 0
    assert evaluate("run --episodes 1 --town test-0 --video drive.mp4") == 0
    assert "birdview" not in manege.load_policy("run").observation_space.spaces


@pytest.mark.parametrize("preset", ["paper_cameras", "paper_rgb"])
def test_the_paper_presets_have_hgails_cameras(preset):
    env = resolve("ppo_gail", "carla", preset).env
    assert manege.make_env("carla", **env | {"town": "train-0"}).reset(seed=0)[0]["cameras"].shape == (9, 144, 256)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (f"{GAIL} algo.gan=true", "--preset cameras"),
        (
            "--algo ppo --env CartPole-v1 --set algo.gan.pretraining_epochs=0 algo.normalize=false",
            "needs the observations",
        ),
        (f"{CAMERAS} env.birdview_size=50", "cannot be halved"),
        (f"{CAMERAS} algo.gan.critic_widths=[2,2,2,2,2]", "cannot be halved"),
        (f"{CAMERAS} algo.gan.widht=3", "Did you mean widths?"),
        (f"{CAMERAS} algo.normalize=true", "raw, single frames"),
        (f"{CAMERAS} algo.gail_network.observations=[camera]", "Choose from birdview"),
        (f"--algo bc --preset cameras {DRIVE} algo.gan.pretraining_epochs=0", "never be trained"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(flags, words, capsys):
    assert train(f"{flags} --run-dir run") == 2
    assert words in capsys.readouterr().err and not Path("run").exists()
