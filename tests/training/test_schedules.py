"""Short runs learn, and extended ones go on sensibly."""

from pathlib import Path

import numpy as np
import pytest
from commands import final_state, learned, place, train

import manege

QUIET = "--env toys:Cue-v0 --n-envs 2 --run-dir run --set run.eval_every=0 run.threads=1 run.log_every=1"
ROLLOUT = "algo.n_steps=16 algo.batch_size=16"
REPLAY = "algo.learning_starts=0 algo.batch_size=8 algo.buffer_size=100 algo.policy_kwargs.net_arch=[8]"


def logged(name, run="run"):
    return [row[name] for row in learned(run) if name in row]


@pytest.mark.parametrize(
    "flags",
    [
        f"ppo --set {ROLLOUT} algo.clip_range=lin_0.2",
        f"maskable_ppo --set {ROLLOUT} algo.clip_range=lin_0.2",
        f"ba3c --set {ROLLOUT}",
        "a2c --set algo.n_steps=16",
        f"dqn --set {REPLAY} algo.train_freq=16",
        f"sac --set {REPLAY} algo.train_freq=16 env.continuous=true",
    ],
    ids=lambda flags: flags.split()[0],
)
def test_the_only_update_of_a_short_run_has_the_full_learning_rate(flags, caplog):
    assert train(f"{QUIET} algo.learning_rate=lin_1e-2 -n 30 --algo {flags}") == 0
    first, last = (manege.load_policy(place(step)).model.policy.parameters_to_vector() for step in (0, 32))
    assert logged("train/learning_rate") == [1e-2] and not np.array_equal(first, last)
    assert set(logged("train/clip_range")) <= {0.2} and "Nothing was learned" not in caplog.text


def test_a_linear_rate_falls_evenly_and_the_log_says_how_it_goes_on_in_a_longer_run(caplog):
    assert train(f"{QUIET} {ROLLOUT} algo.n_epochs=1 algo.learning_rate=lin_4e-3 --algo ppo -n 128") == 0
    assert logged("train/learning_rate") == pytest.approx([4e-3, 3e-3, 2e-3, 1e-3])
    assert train("--resume run -n 256") == 0
    assert "The learning rate (lin_4e-3) goes on from 0.002" in caplog.text
    assert logged("train/learning_rate")[4:] == pytest.approx([2e-3, 1.5e-3, 1e-3, 0.5e-3])


def test_a_run_that_ends_before_its_first_update_says_so(caplog):
    assert train(f"{QUIET} {REPLAY} algo.learning_starts=50 --algo dqn -n 40") == 0
    assert "Nothing was learned" in caplog.text and "algo.learning_starts (50)" in caplog.text


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (f"dqn --set {REPLAY} algo.exploration_fraction=0.5", "rollout/exploration_rate"),
        (f"qrdqn --set {REPLAY} algo.exploration_fraction=0.5", "rollout/exploration_rate"),
        ("ars --set algo.n_delta=1 algo.delta_std=lin_0.5", "train/delta_std"),
    ],
    ids=["dqn", "qrdqn", "ars"],
)
def test_an_extended_run_never_explores_more_keeps_its_finished_checkpoint_and_resumes_exactly(flags, name):
    assert train(f"{QUIET} run.checkpoint_every=32 -n 64 --algo {flags}") == 0
    assert train("--resume run -n 256 --set run.keep_checkpoints=4") == 0
    values = logged(name)
    assert values == sorted(values, reverse=True) and values[0] > values[-1] > 0
    assert {path.name for path in Path("run/checkpoints").glob("step-*")} == {
        place(step).name for step in (64, 160, 192, 224, 256)
    }
    assert train(f"--resume {place(160)} --run-dir copy") == 0
    np.testing.assert_equal(final_state("copy"), final_state("run"))


def test_a_run_that_is_extended_while_it_explores_waits_for_the_longer_schedule():
    flags = f"{REPLAY} algo.exploration_fraction=1 algo.exploration_final_eps=0 run.checkpoint_every=32"
    assert train(f"{QUIET} {flags} --algo dqn -n 64") == 0
    assert train(f"--resume {place(32)} --run-dir copy -n 128") == 0
    rates = {row["global_step"]: row["rollout/exploration_rate"] for row in learned("copy")}
    assert [rates[step] for step in (16, 32, 48, 64, 96, 128)] == [0.75, 0.5, 0.5, 0.5, 0.25, 0]


@pytest.mark.parametrize("n_envs", [1, 3, 4, 7])
def test_ars_pays_only_for_the_episodes_that_it_uses(n_envs):
    assert train(f"{QUIET} algo.n_delta=2 --algo ars -n 96 --n-envs {n_envs}") == 0
    assert [row["global_step"] for row in learned("run")] == [32, 64, 96]  # four candidates, eight steps each


def test_ars_credits_each_candidate_with_its_own_episodes():
    keys = "algo.n_delta=8 algo.policy=LinearPolicy algo.learning_rate=0.1 algo.delta_std=0.2 run.log_every=1e4"
    assert train(f"{QUIET} {keys} --algo ars -n 1500 --n-envs 5") == 0
    assert manege.load_policy("run").predict(np.eye(4, dtype=np.float32))[0].tolist() == [0, 1, 2, 3]
