"""Other people's demonstrations that are in other units, incomplete, or of unusual shapes."""

from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from commands import train
from gymnasium import spaces

import manege
from manege.agents.demos.foreign.convert import detect_format, merge
from manege.agents.demos.store import DemonstrationError

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PENDULUM = gym.make("Pendulum-v1")
STORAGES = ["hdf5", "arrow", "parquet"]
NOISE = np.random.default_rng(0).normal(size=(400, 1))


def converted(path, env=PENDULUM, target="store"):
    merge([detect_format(Path(path))], Path(target), env.observation_space, env.action_space)
    return manege.Demonstrations(target)


def two_episodes(actions, n_finals=2, observation=0.0, **more):
    observations = np.full((len(actions) + n_finals, 3), observation)
    np.savez("demos.npz", **{"obs": observations, "acts": actions, "indices": [len(actions) // 2]} | more)
    return "demos.npz"


def stacked(rows):
    if isinstance(rows[0], dict):
        return {key: stacked([row[key] for row in rows]) for key in rows[0]}
    return tuple(map(stacked, zip(*rows))) if isinstance(rows[0], tuple) else np.stack(rows)


def data_set(storage, env, n_observations=(4, 4), **options):
    """Episodes of three steps, written by Minari. The first terminates, and the others time out."""
    env.observation_space.seed(0), env.action_space.seed(0)
    episodes = [
        minari.data_collector.EpisodeBuffer(
            observations=stacked([env.observation_space.sample() for _ in range(count)]),
            actions=stacked([env.action_space.sample() for _ in range(3)]),
            rewards=[1.0, 2.0, 4.0],
            terminations=[False, False, number == 0],
            truncations=[False, False, number > 0],
        )
        for number, count in enumerate(n_observations)
    ]
    both = {"observation_space": env.observation_space, "action_space": env.action_space}
    minari.create_dataset_from_buffers(f"{storage}-v0", episodes, data_format=storage, **both, **options)
    return Path("minari", f"{storage}-v0"), episodes


def task(observation_space, action_space=PENDULUM.action_space):
    return SimpleNamespace(observation_space=observation_space, action_space=action_space)


def box(*shape):
    return spaces.Box(-1, 1, shape)


@pytest.fixture(autouse=True)
def _minari_writes_here(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


@pytest.mark.parametrize(
    ("last_episode", "found"),
    [
        (np.linspace(49, 51, 10), "from 49 to 51"),
        (np.linspace(-10, 10, 10), "from -10 to 10"),
        (np.full(10, 5.0), "from 5 to 5"),
        (np.r_[np.zeros(9), -90], "from -90 to 0"),
    ],
)
def test_actions_in_other_units_are_refused_with_both_ranges_before_a_run_starts(
    last_episode, found, capsys, monkeypatch
):
    monkeypatch.setattr("manege.training.runs.folder.RunFolder.created", None)  # it must not be reached
    assert train(f"--algo bc --env Pendulum-v1 --demos {two_episodes(np.r_[np.zeros(10), last_episode])}") == 2
    assert f"episode 1 has actions {found}, but the environment's go from -2 to 2" in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["demos.npz"]


def test_one_dimension_in_other_units_is_enough():
    actions = np.c_[np.zeros(20), np.full(20, 3.0)]
    with pytest.raises(DemonstrationError, match=r"from \[0, 3\] to \[0, 3\], .* from \[-1, -1\] to \[1, 1\]"):
        converted(two_episodes(actions), task(PENDULUM.observation_space, box(2)))


@pytest.mark.parametrize(("bound", "actions"), [(2.0, 2 * np.sign(NOISE[::-1]) + NOISE), (0.4, NOISE)])
def test_a_gaussian_policys_unclipped_samples_are_clipped_and_counted(bound, actions, caplog):
    store = converted(two_episodes(actions), task(PENDULUM.observation_space, spaces.Box(-bound, bound, (1,))))
    np.testing.assert_allclose(store.read(range(400)).actions, actions.clip(-bound, bound), rtol=1e-6)
    assert f"{(abs(actions) > bound * 1.002).sum()} of 400 demonstrated actions were clipped" in caplog.text


def test_a_rounding_error_is_not_worth_a_word(caplog):
    assert converted(two_episodes(np.full(20, 2.0001))).read([0]).actions.tolist() == [[2]] and not caplog.text


def test_observations_far_outside_are_kept_and_both_ranges_are_given(caplog):
    assert converted(two_episodes(np.zeros(20), observation=90.0)).read([0]).observations.tolist() == [[90, 90, 90]]
    assert "from [90, 90, 90] to [90, 90, 90], but the environment's go from [-1, -1, -8]" in caplog.text


def test_a_choice_outside_the_space_is_refused_by_its_episode():
    with pytest.raises(DemonstrationError, match=r"episode 1 has actions from 0 to 2 .* Discrete\(3, start=-1\)"):
        converted(two_episodes([-1, 1, 0, 2]), task(PENDULUM.observation_space, spaces.Discrete(3, start=-1)))


@pytest.mark.parametrize("storage", STORAGES)
def test_an_episode_with_no_final_observation_keeps_all_its_steps(storage, caplog):
    caplog.set_level("INFO")
    path, episodes = data_set(storage, PENDULUM, n_observations=(4, 3))
    store = converted(path)
    np.testing.assert_equal(store.read([3, 4, 5]), (episodes[1].observations, episodes[1].actions, [1, 2, 4]))
    np.testing.assert_equal(store.read_following(np.array([2, 5]))[0], [each.observations[-1] for each in episodes])
    assert [(each["length"], each["return"], each["terminated"]) for each in store.episodes] == [
        (3, 7, True),
        (3, 7, False),
    ]
    assert "No final observation was kept in episode 1," in caplog.text


@pytest.mark.parametrize(("storage", "count"), [("hdf5", 2), ("hdf5", 5), ("arrow", 5), ("parquet", 5)])
def test_any_other_count_of_observations_is_refused_by_its_episode(storage, count):
    with pytest.raises(DemonstrationError, match=f"episode 1 has {count} observations for 3 actions. Keep the"):
        converted(data_set(storage, PENDULUM, n_observations=(4, count))[0])


def test_an_npz_of_bare_pairs_is_read_and_one_that_cannot_be_cut_says_what_it_needs():
    pairs = two_episodes(np.zeros(4), obs=np.arange(12).reshape(4, 3) / 16, terminal=[True, False])
    store = converted(pairs)
    assert (store.read(range(4)).observations[:, 0] * 16).tolist() == [0, 3, 6, 9]
    assert [episode.get("terminated") for episode in store.episodes] == [None, False]
    with pytest.raises(DemonstrationError, match=r"5 observations, but its 4 actions, .* 2 episodes, need 6\. Keep"):
        converted(two_episodes(np.zeros(4), n_finals=1), target="other")


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "env",
    [
        task(box(), box()),
        task(box(1, 1), box(2, 3)),
        task(box(2, 1, 3, 2), box(2, 2, 2)),
        task(spaces.MultiBinary([2, 3]), spaces.MultiDiscrete([[2, 3], [4, 5]])),
        task(spaces.Dict({"grid": box(3, 2), "cell": spaces.Discrete(4)}), spaces.MultiBinary([2, 2])),
        task(spaces.Box(0, 255, (32, 33), np.uint8), spaces.Discrete(3, start=-1)),  # stored as JPEG
    ],
    ids=lambda env: f"{env.observation_space.shape}-{env.action_space.shape}",
)
def test_arrays_of_any_rank_read_as_minari_reads_them(storage, env):
    store, expected = converted(data_set(storage, env)[0], env), minari.load_dataset(f"{storage}-v0")[1]
    steps, observations = store.read([3, 4, 5]), expected.observations
    first = (
        {key: rows[:3] for key, rows in observations.items()} if isinstance(observations, dict) else observations[:3]
    )
    np.testing.assert_equal((steps.observations, steps.actions), (first, expected.actions))
    assert steps.actions.shape == (3, *env.action_space.shape)


@pytest.mark.parametrize("storage", STORAGES)
def test_images_that_were_stored_channels_first_are_transposed_not_reshaped(storage):
    path, episodes = data_set(storage, task(spaces.Box(0, 255, (3, 4, 5), np.uint8)))
    store = converted(path, task(spaces.Box(0, 255, (4, 5, 3), np.uint8)))
    np.testing.assert_equal(store.read([0]).observations[0], episodes[0].observations[0].transpose(1, 2, 0))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    ("recorded", "words"),
    [
        (task(box(3, 2)), "observations float32 3x2, but the environment's are float 2x3"),
        (task(spaces.Tuple([box(2), box(4)])), "observations with the keys 0, 1, but"),
        (task(box(2, 3), spaces.Dict({"push": box(1)})), "actions with the keys push, but"),
    ],
)
def test_every_storage_refuses_other_spaces_in_the_same_words(storage, recorded, words):
    with pytest.raises(DemonstrationError, match=words):
        converted(data_set(storage, recorded)[0], task(box(2, 3)))
